// The cards that name the stragglers and the bad hosts.

import { histogram } from "../charts.js";
import { h } from "../dom.js";
import { compact, count, duration, facts, share } from "../format.js";
import { changed, taskLink } from "../place.js";
import { card, empty, gauge, meter, pill, table } from "../widgets.js";

export function durationsCard(job, { histogram: bins, median, p95, slowest, straggler_seconds: slow }) {
  const tools = bins.length > 0 && h("span.facts", `median ${duration(median)} · 95% within ${duration(p95)}`);
  return card({ id: "durations", title: "Durations", tools },
    bins.length > 0 ? histogram(bins, slow) : empty("No task has succeeded yet"),
    slowest.length > 0 && table([
      ["Longest attempts", "fill", (s) => [h("a", { href: taskLink(job.id, s.task) }, h("b", s.task)), " ", h("code", s.args)]],
      ["Host", "wide", (s) => s.host],
      ["Outcome", "wide", (s) => (s.outcome === "succeeded" ? h("span.quiet", s.outcome) : pill(s.outcome))],
      ["Time", "number", (s) => duration(s.seconds)],
      ["Of median", "number", (s) => median > 0 && times(s, median)],
    ], slowest));
}

function times({ seconds, straggler }, median) {
  const text = `${compact(Number((seconds / median).toFixed(1)))}×`;
  return straggler ? pill("straggler", `straggler ${text}`) : h("span.quiet", text);
}

export function failuresCard(job, { causes: read, hosts, attempts, behind }) {
  // The job's status knows of failed tasks whose attempts have not been read.
  const unread = (job.failures ?? []).filter((group) => (behind || read.length === 0) && !read.some(({ cause }) => cause === group.cause));
  const causes = [...read, ...unread.map((group) => ({ ...group, attempts: group.count, final: group.count, tasks: group.tasks ?? [] }))];
  if (causes.length === 0) {
    return card({ id: "failures", title: "Failures" }, empty(behind ? "No task has failed" : attempts ? "No attempt has failed" : "No attempt has ended yet"));
  }
  return card({ id: "failures", title: "Failures", tools: h("span.facts", "attempts, by cause and by host") },
    h("ul.items", causes.map((cause) => causeItem(job, cause))),
    hosts.length > 0 && table([
      ["Host", "fill", (host) => h("a", { href: changed({ match: host.host, offset: undefined }) }, host.host)],
      ["Share that failed there", "bar", (host) => gauge(meter({ failed: host.failed }, host.attempts), share(host.failed, host.attempts), "4.5ch")],
      ["Attempts", "number", (host) => `${count(host.failed)} of ${count(host.attempts)}`],
    ], hosts));
}

function causeItem(job, { cause, attempts, final, tasks, example, host }) {
  // The job's status also has the last line of an error output that was too long to come with its attempt.
  const line = example || job.failures?.find((group) => group.cause === cause)?.example;
  const fate = `${final ? count(final) : "none"} for good`;
  return h("li", h("b.bad", count(attempts)), h("div",
    h("b", cause), " ", h("span.facts", facts(host && `only on ${host}`, fate),
      tasks.length > 0 && [" · task ", tasks.slice(0, 4).map((task, i) => [i > 0 && ", ", h("a", { href: taskLink(job.id, task) }, task)]), tasks.length > 4 && ", …"]),
    line && h("div.line", { title: line }, h("code.quiet", line))));
}
