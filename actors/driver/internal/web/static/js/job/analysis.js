// The cards that name the stragglers and the bad hosts.

import { histogram } from "../charts.js";
import { canRetry, cure, drainCure } from "../cures.js";
import { h } from "../dom.js";
import { compact, count, duration, plural, share } from "../format.js";
import { changed, here, taskLink } from "../place.js";
import { table } from "../table.js";
import { card, empty, gauge, meter, pill } from "../widgets.js";
import { taskName } from "./tasks.js";

const shownCauses = 6;

export function durationsCard(job, { histogram: bins, median, p95, slowest, straggler_seconds: slow }) {
  const tools = bins.length > 0 && h("span.facts", `median ${duration(median)} · 95% within ${duration(p95)}`);
  const stuck = slowest.filter((s) => s.straggler && s.outcome === "running").map((s) => s.task).sort((a, b) => a - b);
  return card({ id: "durations", title: "Durations", tools },
    // The stages of a graph differ in length, so no one length makes a straggler there.
    bins.length > 0 ? histogram(bins, job.graph ? Infinity : slow) : empty("No successful attempt yet"),
    slowest.length > 0 && h("div", h("h3", "Longest attempts"), h("ul.items", slowest.map((s) => h("li", { "data-key": `${s.task}/${s.attempt}` },
      h("b", duration(s.seconds)),
      h("div.row.dense", taskName(job.id, { task: s.task, label: s.args || s.stage }), h("span.facts.grow", s.host), s.outcome !== "succeeded" && pill(s.outcome), times(s)))))),
    stuck.length > 0 && !job.needs.function && cure("If stuck, start again:", `muster requeue ${job.id} --tasks ${[...new Set(stuck)]}`));
}

function times({ seconds, straggler, median }) {
  const text = `${compact(Number((seconds / median).toFixed(1)))}×`;
  return median > 0 && (straggler ? pill("straggler", `straggler ${text}`) : h("span.facts", { title: "of the median" }, text));
}

// retryCure doubles a limit that tasks have run into. In a graph each task has limits of its own, which an option would override.
export function retryCure(job, causes) {
  const peak = (limit) => (job.graph ? 0 : Math.max(0, ...causes.filter((cause) => cause.limit === limit && cause.final > 0).map((cause) => cause.peak ?? 0)));
  const memory = Math.ceil((2 * Math.max(peak("mem"), job.needs.memory ?? 0)) / 2 ** 20);
  const options = [
    peak("mem") > 0 && ` --mem ${memory > 2048 ? `${Math.ceil(memory / 1024)}G` : `${memory}M`}`,
    peak("timeout") > 0 && ` --timeout ${Math.ceil(2 * (job.limits?.timeout_seconds || peak("timeout")))}s`,
  ];
  const tasks = job.failed + job.cancelled;
  return tasks > 0 && !job.broken && canRetry(job) && cure(`To run the ${tasks === 1 ? "task" : plural(tasks, "task")} that did not succeed:`, `muster retry ${job.id}${options.filter(Boolean).join("")}`);
}

export function failuresCard(job, { causes: read, hosts, attempts, behind }) {
  // The job's status knows of failed tasks whose attempts have not been read.
  const unread = (job.failures ?? []).filter((group) => (behind || read.length === 0) && !read.some(({ cause }) => cause === group.cause));
  const causes = [...read, ...unread.map((group) => ({ ...group, attempts: group.count, final: group.count, tasks: group.tasks ?? [] }))];
  if (causes.length === 0) {
    return card({ id: "failures", title: "Failures" }, empty(behind ? "No task has failed" : attempts ? "No attempt has failed" : "No attempt has ended yet"));
  }
  const all = here().params.causes === "all";
  return card({ id: "failures", title: "Failures", tools: h("span.facts", "attempts, by cause and by host") },
    h("ul.items", causes.slice(0, all ? undefined : shownCauses).map((cause) => causeItem(job, cause))),
    causes.length > shownCauses && h("p", h("a", { href: changed({ causes: all ? undefined : "all" }) }, all ? "Show fewer causes" : `Show all ${causes.length} causes`)),
    hosts.length > 0 && table([
      ["Host", "fill.most", (host) => h("a", { href: changed({ host: host.host, match: undefined, offset: undefined }), model: { reveal: "timeline" } }, host.host)],
      ["Share that failed", "bar", (host) => gauge(meter({ failed: host.failed }, host.attempts), share(host.failed, host.attempts), "4.5ch")],
      ["Attempts", "number.labelled", (host) => `${count(host.failed)} of ${count(host.attempts)}`],
    ], hosts, (host) => host.host),
    !job.ended && [badHostCure(causes, hosts, attempts), job.failed > 0 && retryCure(job, causes)]);
}

// A host is to blame for a cause that was seen several times there and nowhere else, while other hosts worked too.
function badHostCure(causes, hosts, attempts) {
  const { host } = causes.find((cause) => cause.host && cause.attempts >= 3 && !cause.cause.includes("lost")) ?? {};
  return hosts.some((other) => other.host === host && other.attempts < attempts) && drainCure("If the host is at fault:", host);
}

function causeItem(job, { cause, attempts, final, tasks, example, host }) {
  // The job's status also has the last line of an error output that was too long to come with its attempt.
  const line = example || job.failures?.find((group) => group.cause === cause)?.example;
  const retried = attempts - final;
  const fates = [final > 0 && `${plural(final, "task")} failed for good`, retried > 0 && `${count(retried)} ${retried === 1 ? "was" : "were"} queued for a retry`, host && `only on ${host}`];
  return h("li", { "data-key": cause }, h("b.bad", `${count(attempts)}×`), h("div",
    h("b", cause),
    h("p.facts", fates.filter(Boolean).join("; "),
      tasks.length > 0 && [tasks.length === 1 ? ". See task " : ". See tasks ", [...tasks].sort((a, b) => a - b).map((task, i) => [i > 0 && ", ", h("a", { href: taskLink(job.id, task) }, task)])]),
    line && line !== cause && h("code.quiet.clamped", { title: line }, line)));
}
