import { timeChart } from "../charts.js";
import { driver } from "../connection.js";
import { copyable } from "../cures.js";
import { h } from "../dom.js";
import { compact, count, moment, plural, rate } from "../format.js";
import { noExecutors, troubleCard } from "../hosts.js";
import { jobName, progressGauge, statePill, taskCount, timing } from "../jobs.js";
import { changed, jobLink, link } from "../place.js";
import { table } from "../table.js";
import { alarming, card, chip, choices, empty, legend, menu, meter, pages, partOf, pill, searchBox, stats, unlessZero } from "../widgets.js";

const reachOf = (params) => Number(params.seconds ?? 120) || 120;

export const overviewPage = {
  async load(get, params) {
    const { search, name, user, pool, state, unfinished, before } = params;
    const [cluster, pools, list] = await Promise.all([
      get("overview", { seconds: reachOf(params) }),
      get("pools"),
      get("joblist", { search, name, user, pool, state, unfinished, before }),
    ]);
    return { cluster, pools, list };
  },
  view: ({ cluster, pools, list }, params) => ({
    title: "Overview",
    pause: cluster.busy ? 5000 : undefined,
    content: [
      h("div.row", h("h1", cluster.local ? "Local run" : "Cluster"), h("span.facts.grow", { id: "driver" }, leadership()),
        choices("Time shown", "seconds", [[undefined, "2 min"], ["900", "15 min"], ["7200", "2 h"], ["86400", "1 d"]])),
      cluster.executors === 0 && noExecutors(cluster.trouble.count),
      troubleCard(cluster.trouble),
      h("div.pair.compact", { id: "load" }, coresCard(cluster, reachOf(params)), rateCard(cluster, reachOf(params))),
      jobsCard(list, cluster, params),
      pools.length > 0 && !cluster.local && poolsCard(pools, cluster),
    ],
  }),
};

function leadership() {
  const [leader, ...standbys] = driver.drivers ?? [];
  if (!leader || driver.local) return leader && `on ${leader.host}`;
  const name = ({ host, addresses }) => [h("b", host), ` (${addresses[0]})`];
  return [
    "The driver on ", name(leader), ` has led since ${moment(leader.since)}. `,
    standbys.length === 0 ? "It has no standby." : ["Standing by: ", standbys.map((standby, at) => [at > 0 && ", ", name(standby)]), "."],
  ];
}

function coresCard({ points, step, cores, cores_used: used, executors }, reach) {
  return card({},
    h("div.row", h("div.grow", stats(["Cores in use", count(used), `of ${count(cores)} on ${plural(executors, "executor")}`])),
      legend(["running", "in use"], ["waiting", "present"])),
    timeChart({
      label: "Cores in use over time", step, reach, least: 2,
      series: [{ state: "waiting", values: points.map((p) => p.cores) }, { state: "running", values: points.map((p) => p.cores_used), filled: true }],
      describe: (i) => `${compact(points[i].cores_used)} of ${compact(points[i].cores)} cores`,
    }));
}

function rateCard({ points, step, rate: now }, reach) {
  const [figure, unit] = rate(now);
  return card({},
    h("div.row", h("div.grow", stats([`Tasks per ${unit}`, figure])), legend(["succeeded"], ["failed"])),
    timeChart({
      label: `Tasks per ${unit} over time`, step, reach,
      series: ["succeeded", "failed"].map((state) => ({ state, values: points.map((p) => p[state] * (unit === "hour" ? 3600 : 1)), filled: true })),
      describe: (i) => `${compact(points[i].succeeded)} succeeded and ${compact(points[i].failed)} failed per second`,
    }));
}

function jobsCard({ jobs, total, offset, newer, users, pools }, cluster, params) {
  const first = { before: undefined };
  const tools = [
    chip("name", first), chip("unfinished", first),
    searchBox("Search jobs", "search", first),
    menu("Any state", "state", ["unfinished", "waiting", "running", "paused", "succeeded", "failed", "cancelled"], first),
    menu("Any user", "user", users, first),
    menu("Any pool", "pool", pools, first),
  ];
  const filtered = ["search", "name", "user", "pool", "state", "unfinished", "before"].some((name) => params[name]);
  const none = filtered
    ? empty("No job matches", undefined, h("a", { href: link("/", { seconds: params.seconds }) }, "Show all jobs"))
    : empty("No jobs yet", "They appear here as they are submitted.", !cluster.local && copyable("muster submit sleep ::: 1 2 3"));
  return card({ id: "jobs", title: "Jobs", tools }, jobs.length === 0 ? none : table([
    ["Job", "fill", (job) => h("a.clamped", { href: jobLink(job.id) }, h("b", job.id), " ", jobName(job))],
    ["State", "state", statePill],
    ["Progress", "bar", progressGauge],
    ["Tasks", "number.labelled", taskCount],
    ["Running", "number.labelled", (job) => unlessZero(job.running)],
    ["Failed", "number.labelled", (job) => alarming(job.failed)],
    ["Time", "number", (job) => timing(job, cluster.now)],
    ["Pool", "name.labelled", (job) => job.pool],
    ["User", "name.labelled", (job) => job.user],
    ["Submitted", "number.quiet", (job) => moment(job.submitted)],
  ], jobs, (job) => job.id),
  jobs.length < total && pages(partOf(offset, jobs.length, total), offset > 0 && changed({ before: newer || undefined }), offset + jobs.length < total && changed({ before: jobs.at(-1).id })));
}

// A pool is short of its due if tasks wait and it lacks at least one whole core.
const shortfall = (pool) => (pool.waiting > 0 ? Math.floor(pool.due - pool.cores) : 0);

function poolsCard(pools, { cores }) {
  return card({ id: "pools", title: "Pools", tools: h("span.facts", "The mark shows the cores that a pool is due.") }, table([
    ["Pool", "fill", (pool) => [
      h("a", { href: changed({ pool: pool.name, before: undefined }), model: { reveal: "jobs" } }, h("b", pool.name)),
      shortfall(pool) > 0 && [" ", pill("straggler", `${plural(shortfall(pool), "core")} short`)]]],
    ["Share of the cluster", "bar", (pool) => meter({ [shortfall(pool) > 0 ? "straggler" : "running"]: pool.cores }, Math.max(cores, pool.cores), pool.due)],
    ["Cores", "number.labelled", (pool) => count(pool.cores)],
    ["Due", "number.labelled", (pool) => compact(pool.due)],
    ["Jobs", "number.labelled", (pool) => count(pool.jobs)],
    ["Weight", "number.labelled", (pool) => count(pool.weight)],
    ["Minimum", "number.labelled", (pool) => unlessZero(pool.min_share)],
    pools.some((pool) => pool.max_share) && ["Maximum", "number.labelled", (pool) => pool.max_share && count(pool.max_share)],
    ["Order", "number.quiet", (pool) => pool.mode + (pool.preemptible ? ", preemptible" : "")],
  ], pools, (pool) => pool.name));
}
