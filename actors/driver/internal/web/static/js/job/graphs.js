// The cards that show a job among other jobs, and a graph's stages.

import { driver } from "../connection.js";
import { h } from "../dom.js";
import { flow } from "../flow.js";
import { count, duration, facts, plural, share } from "../format.js";
import { jobName, progress, statePill, taskCount, timing } from "../jobs.js";
import { changed, jobLink, taskLink } from "../place.js";
import { card } from "../widgets.js";

export function pipelineCard(job, { jobs, links, omitted }) {
  if (jobs.length < 2) return false;
  const place = (id) => jobs.findIndex((other) => other.id === id);
  const nodes = jobs.map((other) => ({
    href: jobLink(other.id), current: other.id === job.id,
    content: [
      h("span.clamped", h("b", other.id), " ", jobName(other)),
      progress(other),
      h("span.row.facts", statePill(other), `${count(other.succeeded)} of ${taskCount(other)}`),
      h("span.row.facts", other.failed > 0 && h("span.bad", `${count(other.failed)} failed`), (other.ended || other.seconds_left > 0) && timing(other, driver.now)),
    ],
  }));
  const edges = links.map(({ from, to, kind }) => ({ from: place(from), to: place(to), dashed: kind === "after-each" })).filter(({ from, to }) => from >= 0 && to >= 0);
  const remark = facts(edges.some(({ dashed }) => dashed) && "A dashed arrow waits task by task.", omitted > 0 && `${plural(omitted, "more job")} not shown`);
  return card({ id: "pipeline", title: "Pipeline", tools: h("span.facts", remark) }, flow("Jobs of the pipeline", nodes, edges));
}

const stageName = (name) => name || "no stage";

export function stagesCard(job, { stages, tasks_read: read, critical_path: path }, params) {
  if (stages.length === 0) return false;
  const onPath = path.steps.map(({ stage }) => stage);
  const nodes = stages.map((stage) => {
    const chosen = params.stage === stage.name;
    const rest = stage.tasks - stage.succeeded - stage.failed - stage.running - stage.cancelled;
    return {
      href: changed({ stage: chosen ? undefined : stage.name, after: undefined, before: undefined }), current: chosen, model: { reveal: !chosen && "tasks" },
      content: [
        h("b", stageName(stage.name)),
        progress(stage),
        h("span.facts", facts(`${count(stage.succeeded)} of ${count(stage.tasks)}`, stage.median > 0 && `${duration(stage.median)} each`)),
        h("span.row.facts", stage.failed > 0 && h("span.bad", `${count(stage.failed)} failed`), facts(
          stage.skipped && `${count(stage.skipped)} up to date`, stage.running && `${count(stage.running)} running`,
          rest > 0 && `${count(rest)} ${job.ended ? "not run" : "waiting"}`, stage.cancelled && `${count(stage.cancelled)} cancelled`) || false),
      ],
    };
  });
  const follows = (from, to) => onPath.some((name, at) => name === stages[to].name && onPath[at - 1] === stages[from].name);
  const edges = stages.flatMap(({ after }, to) => after.map((from) => ({ from, to, critical: follows(from, to) })));
  const remark = read < job.tasks ? `Drawn from ${share(read, job.tasks)} of the tasks so far.` : "Choose a stage to list its tasks.";
  return card({ id: "stages", title: "Stages", tools: h("span.facts", remark) }, flow("Stages of the job", nodes, edges), path.tasks > 1 && criticalPath(job, path));
}

const criticalPath = (job, { steps, more, running_seconds: running, waiting_seconds: waiting }) =>
  h("div.why", { id: "critical-path" }, h("h3", job.ended ? "Critical path" : "Critical path so far"), h("p",
    more && "… → ",
    steps.map((step, at) => [
      at > 0 && " → ", h("a", { href: taskLink(job.id, step.task) }, stageName(step.stage)),
      h("span.quiet", ` ${step.tasks > 1 ? `${plural(step.tasks, "task")}, ` : ""}${duration(step.seconds)}`)]),
    h("span.quiet", `. Its tasks ran for ${duration(running)}, and waited ${duration(waiting)} between them.`)));
