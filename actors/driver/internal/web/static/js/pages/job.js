import { get, route } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, duration, facts, moment, plural, roughly, share } from "../format.js";
import { durationsCard, failuresCard } from "../job/analysis.js";
import { tasksCard, tasksPerPage } from "../job/tasks.js";
import { timelineCard } from "../job/timeline.js";
import { alarming, buttons, card, pill, progress, stats } from "../widgets.js";

export const jobPage = {
  async load({ from, to, match, order, offset, state, after }, id) {
    const [job, why, analysis, timeline, tasks] = await Promise.all([
      get(`jobs/${id}`),
      get(`jobs/${id}/why`),
      get(`jobs/${id}/analysis`),
      get(`jobs/${id}/timeline`, { from, to, match, order, offset }),
      get(`jobs/${id}/tasks`, { state, after, limit: tasksPerPage + 1 }),
    ]);
    return { job, why, analysis, timeline, tasks };
  },
  view: ({ job, why, analysis, timeline, tasks }, params) => ({
    title: jobTitle(job),
    // Little changes once all is read, and a driver that is behind with a running job is busy.
    pause: Boolean(job.ended) !== analysis.behind ? 5000 : undefined,
    content: [
      heading(job),
      summary(job, analysis, why),
      timelineCard(job, timeline, analysis, params),
      h("div.pair", { id: "analysis" }, durationsCard(job, analysis), failuresCard(job, analysis)),
      tasksCard(job, tasks, params),
    ],
  }),
};

export const jobTitle = (job) => (job.name ? `Job ${job.id}: ${job.name}` : `Job ${job.id}`);

function heading(job) {
  const { needs } = job;
  const download = (format, text, title) => [text, route(`jobs/${job.id}/export`, { format }), { title, download: "" }];
  const each = [
    plural(needs.cpus, "core"), needs.memory && bytes(needs.memory), needs.gpus && `${needs.gpus} GPU`,
    ...Object.entries(needs.resources ?? {}).map(([name, n]) => `${n} ${name}`),
  ];
  return h("div.row",
    h("h1", jobTitle(job)), pill(job.state),
    h("span.facts.grow", facts(job.user, `pool ${job.pool}`, `${each.filter(Boolean).join(", ")} per task`, needs.gang && "gang", `submitted ${moment(job.submitted)}`)),
    h("div.row", h("span.facts", "Export"), buttons("Export",
      download("trace", "Trace", "A timeline for Perfetto"),
      download("csv", "CSV", "A table of attempts"),
      download("workload", "Workload", "Input for muster simulate"))));
}

function summary(job, analysis, why) {
  const ended = job.succeeded + job.failed;
  return card({ id: "summary" },
    h("code.command", job.command),
    stats(
      ["Succeeded", count(job.succeeded), `of ${count(job.tasks)}${job.sealed || job.ended ? "" : "+"}`],
      ["Failed", alarming(job.failed)],
      !job.ended && ["Running", count(job.running)],
      !job.ended && ["Waiting", count(job.waiting)],
      job.cancelled > 0 && ["Cancelled", count(job.cancelled)],
      ["Retries", count(analysis.retries), analysis.copies > 0 && `and ${count(analysis.copies)} ${analysis.copies === 1 ? "copy" : "copies"}`],
      job.ended ? ["Took", duration(analysis.elapsed_seconds)] : ["Elapsed", roughly(analysis.elapsed_seconds)],
      !job.ended && ["Time left", analysis.seconds_left ? roughly(analysis.seconds_left) : "–"]),
    progress(job),
    whyTasksWait(why),
    job.reason && h("p.bad", job.reason),
    analysis.tasks_read < ended && (analysis.behind || analysis.tasks_read < 0.95 * ended) && h("p.facts", { id: "partial" },
      `The charts below cover ${share(analysis.tasks_read, ended)} of the finished tasks. `,
      analysis.behind ? "The rest are read as the driver has time to spare." : "A local run forgets older attempts."));
}

export const whyTasksWait = (reasons) =>
  reasons.length > 0 && h("div.why", { id: "why" }, h("h3", "Why tasks wait"), h("ul", reasons.map(({ text }) => h("li", text))));
