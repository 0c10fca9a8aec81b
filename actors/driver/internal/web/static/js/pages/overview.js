import { get } from "../api.js";
import { timeChart } from "../charts.js";
import { h } from "../dom.js";
import { between, compact, count, duration, moment, plural, roughly, share } from "../format.js";
import { changed, jobLink } from "../place.js";
import { alarming, buttons, card, choices, empty, gauge, legend, meter, pill, progress, stats, table } from "../widgets.js";

const jobsPerPage = 20;
const reachOf = (params) => Number(params.seconds ?? 120) || 120;

export const overviewPage = {
  async load(params) {
    const [cluster, pools, jobs] = await Promise.all([
      get("overview", { seconds: reachOf(params) }),
      get("pools"),
      get("jobs", { limit: jobsPerPage + 1, before: params.before, unfinished: params.unfinished }),
    ]);
    return { cluster, pools, jobs };
  },
  view: ({ cluster, pools, jobs }, params) => ({
    title: "Overview",
    pause: cluster.busy ? 5000 : undefined,
    content: [
      h("div.row", h("h1.grow", cluster.local ? "Local run" : "Cluster"),
        choices("Time shown", "seconds", [[undefined, "2 min"], ["900", "15 min"], ["7200", "2 h"], ["86400", "1 d"]])),
      cluster.executors === 0 && card({ id: "no-executors" }, noExecutors()),
      h("div.pair", { id: "load" }, coresCard(cluster, reachOf(params)), rateCard(cluster, reachOf(params))),
      jobsCard(jobs, cluster, params),
      pools.length > 0 && poolsCard(pools, cluster),
    ],
  }),
};

export const noExecutors = () =>
  empty("No executor has joined", "Jobs wait until one does. On the driver's machine, run this; for another, use the line that the driver printed.", h("code", "muster executor"));

function coresCard({ points, step, cores, cores_used: used, executors }, reach) {
  return card({},
    h("div.row", h("div.grow", stats(["Cores in use", count(used), `of ${count(cores)} on ${plural(executors, "executor")}`])),
      legend(["running", "in use"], ["waiting", "present"])),
    timeChart({
      label: "Cores in use over time", step, reach,
      series: [{ state: "waiting", values: points.map((p) => p.cores) }, { state: "running", values: points.map((p) => p.cores_used), filled: true }],
      describe: (i) => `${compact(points[i].cores_used)} of ${compact(points[i].cores)} cores`,
    }));
}

function rateCard({ points, step, rate }, reach) {
  return card({},
    h("div.row", h("div.grow", stats(["Tasks per second", rate < 100 ? compact(rate) : count(rate)])), legend(["succeeded"], ["failed"])),
    timeChart({
      label: "Tasks per second over time", step, reach,
      series: ["succeeded", "failed"].map((state) => ({ state, values: points.map((p) => p[state]), filled: true })),
      describe: (i) => `${compact(points[i].succeeded)} succeeded and ${compact(points[i].failed)} failed per second`,
    }));
}

function timing(job, cluster) {
  if (job.ended) return h("span.quiet", `took ${duration(between(job.submitted, job.ended))}`);
  if (cluster.seconds_left[job.id]) return `${roughly(cluster.seconds_left[job.id])} left`;
  if (job.state === "waiting") return h("a", { href: jobLink(job.id) }, job.blocked ? `after job ${job.after}` : "why?");
  return h("span.quiet", `for ${roughly(between(job.submitted, cluster.now))}`);
}

function jobsCard(fetched, cluster, params) {
  const jobs = fetched.slice(0, jobsPerPage);
  const more = fetched.length > jobs.length;
  const tools = [
    choices("Jobs shown", "unfinished", [[undefined, "All"], ["true", "Unfinished"]], { before: undefined }),
    (more || Boolean(params.before)) &&
      buttons("Pages", ["Newest", params.before && changed({ before: undefined })], ["Older", more && changed({ before: jobs.at(-1).id })]),
  ];
  const none = params.unfinished || params.before
    ? empty("No such jobs")
    : empty("No jobs yet", "They appear here as they are submitted.", h("code", "muster submit sleep ::: 1 2 3"));
  return card({ id: "jobs", title: "Jobs", tools }, jobs.length === 0 ? none : table([
    ["Job", "fill", (job) => [h("a", { href: jobLink(job.id) }, h("b", job.id), " ", job.name || h("code", job.command))]],
    ["State", "", (job) => pill(job.state)],
    ["Progress", "bar", (job) => gauge(progress(job), share(job.succeeded + job.failed, job.tasks), "4.5ch")],
    ["Tasks", "number.wide", (job) => count(job.tasks) + (job.sealed || job.ended ? "" : "+")],
    ["Running", "number.wide", (job) => (job.running ? count(job.running) : h("span.quiet", "0"))],
    ["Failed", "number.wide", (job) => alarming(job.failed)],
    ["Time", "number", (job) => timing(job, cluster)],
    ["Pool", "wide", (job) => job.pool],
    ["User", "wide", (job) => job.user],
    ["Submitted", "number.wide.quiet", (job) => moment(job.submitted)],
  ], jobs));
}

function poolsCard(pools, { cores }) {
  return card({ id: "pools", title: "Pools", tools: h("span.facts", "The mark shows the cores that a pool is due.") }, table([
    ["Pool", "fill", (pool) => h("b", pool.name)],
    ["Share of the cluster", "bar", (pool) => meter({ running: pool.cores }, Math.max(cores, pool.cores), pool.due)],
    ["Cores", "number", (pool) => count(pool.cores)],
    ["Due", "number", (pool) => compact(pool.due)],
    ["Jobs", "number.wide", (pool) => count(pool.jobs)],
    ["Weight", "number.wide", (pool) => count(pool.weight)],
    ["Minimum", "number.wide", (pool) => count(pool.min_share)],
    ["Order", "number.wide.quiet", (pool) => pool.mode],
  ], pools));
}
