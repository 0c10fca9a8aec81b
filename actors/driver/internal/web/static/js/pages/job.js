import { route } from "../api.js";
import { driver } from "../connection.js";
import { h } from "../dom.js";
import { bytes, count, duration, facts, moment, plural, rate, roughly, share } from "../format.js";
import { durationsCard, failuresCard, retryCure } from "../job/analysis.js";
import { pipelineCard, stagesCard } from "../job/graphs.js";
import { tasksCard, tasksPerPage } from "../job/tasks.js";
import { timelineCard } from "../job/timeline.js";
import { whyTasksWait } from "../job/why.js";
import { jobTitle, progress, statePill, taskCount, timeLeft } from "../jobs.js";
import { link } from "../place.js";
import { alarming, buttons, card, stats } from "../widgets.js";

export const jobPage = {
  async load(get, { from, to, match, host, order, offset, state, stage, after, before }, id) {
    const status = get(`jobs/${id}`);
    const [job, why, analysis, timeline, tasks, stages, pipeline] = await Promise.all([
      status,
      get(`jobs/${id}/why`),
      get(`jobs/${id}/analysis`),
      get(`jobs/${id}/timeline`, { from, to, match, host, order, offset }),
      get(`jobs/${id}/tasks`, { state, stage, after, before, limit: tasksPerPage + 1 }),
      status.then(({ graph }) => graph && get(`jobs/${id}/stages`)),
      !driver.local && get(`jobs/${id}/pipeline`),
    ]);
    return { job, why, analysis, timeline, tasks, stages, pipeline };
  },
  view: ({ job, why, analysis, timeline, tasks, stages, pipeline }, params) => ({
    title: jobTitle(job),
    // Little changes once all is read, and a driver that is behind with a running job is busy.
    pause: Boolean(job.ended) !== analysis.behind && !(job.ended && pipeline.jobs?.some(({ ended }) => !ended)) ? 5000 : undefined,
    content: [
      heading(job),
      summary(job, analysis, why),
      pipeline && pipelineCard(job, pipeline),
      stages && stagesCard(job, stages, params),
      timelineCard(job, timeline, analysis, stages?.critical_path, params),
      h("div.pair", { id: "analysis" }, durationsCard(job, analysis), failuresCard(job, analysis)),
      tasksCard(job, tasks, params),
    ],
  }),
};

function heading(job) {
  const { needs, limits = {} } = job;
  const download = (format, text, title, model) => [text, route(`jobs/${job.id}/export`, { format }), { title, download: "", model }];
  const each = [
    plural(needs.cpus, "core"), needs.memory && bytes(needs.memory), needs.gpus && `${needs.gpus} GPU`,
    ...Object.entries(needs.resources ?? {}).map(([name, n]) => `${n} ${name}`),
  ];
  const filter = (name) => h("a", { href: link("/", { [name]: job[name] }) }, job[name]);
  return h("div.stack.heading",
    h("div.row", h("h1", jobTitle(job)), h("span.grow", statePill(job)),
      h("div.row", h("span.facts", "Export"), buttons("Export",
        download("trace", "Trace", "A timeline for Perfetto"),
        download("csv", "CSV", "A table of attempts"),
        download("workload", "Workload", "Input for muster simulate", { check: true })))),
    h("p.facts", filter("user"), " · pool ", filter("pool"), " · ", facts(
      !job.graph && !limits.varying && `${each.filter(Boolean).join(", ")} per task`, needs.gang && "gang",
      limits.priority && `priority ${limits.priority}`, limits.preemptible && "preemptible", `submitted ${moment(job.submitted)}`)));
}

// timeLeftStat says why there is no estimate, where there is none.
function timeLeftStat(job) {
  if (job.seconds_left) return ["Time left", timeLeft(job), job.guessed && "a guess"];
  if (job.backlog_seconds) return ["Time left", roughly(job.backlog_seconds), "or more"];
  const reason = job.paused ? "paused" : job.stalled ? "cannot move" : job.straggling ? "a task runs late" : job.sealed ? "too early" : "input open";
  return ["Time left", h("span.quiet", "–"), reason];
}

function summary(job, analysis, why) {
  const ended = job.succeeded + job.failed;
  const command = analysis.command || job.command;
  const [figure, unit] = rate(job.tasks_per_second ?? 0);
  return card({ id: "summary" },
    Boolean(command) && h("code.command", { tabindex: 0 }, command),
    stats(
      ["Succeeded", count(job.succeeded), `of ${taskCount(job)}`],
      job.skipped > 0 && ["Up to date", count(job.skipped), "of those"],
      ["Failed", alarming(job.failed)],
      !job.ended && ["Running", count(job.running), job.tasks_per_second > 0 && `${figure}/${unit[0]}`],
      !job.ended && ["Waiting", count(job.waiting), job.dependent > 0 && `${count(job.dependent)} blocked`],
      job.held_back > 0 && ["Held back", count(job.held_back)],
      job.cancelled > (job.held_back ?? 0) && ["Cancelled", count(job.cancelled - (job.held_back ?? 0))],
      ["Retries", count(analysis.retries), analysis.copies > 0 && `and ${count(analysis.copies)} ${analysis.copies === 1 ? "copy" : "copies"}`],
      analysis.preempted > 0 && ["Preempted", count(analysis.preempted)],
      job.ended ? ["Took", duration(analysis.elapsed_seconds)] : ["Elapsed", roughly(analysis.elapsed_seconds)],
      !job.ended && timeLeftStat(job)),
    progress(job),
    whyTasksWait(why),
    job.reason && h("p.bad", job.reason),
    job.ended && retryCure(job, analysis.causes),
    analysis.tasks_read < ended && (analysis.behind || analysis.tasks_read < 0.95 * ended) && h("p.facts", { id: "partial" },
      `The charts below cover ${share(analysis.tasks_read, ended)} of the finished tasks. `,
      analysis.behind ? "The rest are read as the driver has time to spare." : "A local run forgets older attempts."));
}
