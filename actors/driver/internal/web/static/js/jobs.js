// How a job's status is put into words, wherever a job is shown.

import { h } from "./dom.js";
import { between, count, duration, roughly, share } from "./format.js";
import { jobLink } from "./place.js";
import { gauge, meter, pill } from "./widgets.js";

export const jobTitle = (job) => (job.name ? `Job ${job.id}: ${job.name}` : `Job ${job.id}`);

export const jobName = (job) => job.name || h("code", job.command || (job.graph ? "(a graph)" : ""));

export function statePill(job) {
  if (job.ended) return pill(job.state);
  if (job.paused) return pill("paused");
  if (job.blocked) return pill("waiting", "blocked");
  return pill(job.stalled && job.state === "running" ? "stalled" : job.state);
}

export const taskPill = (task) =>
  task.skipped ? pill("skipped", "up to date") : task.held_back ? pill("cancelled", "held back") : pill(task.state);

const isOpen = (job) => !job.sealed && !job.ended;

export const taskCount = (job) => count(job.tasks) + (isOpen(job) ? "+" : "");

// progress draws the counts of a job or a stage.
export const progress = ({ tasks, succeeded, skipped = 0, failed, running, cancelled }) =>
  meter({ skipped, succeeded: succeeded - skipped, failed, running, cancelled }, tasks);

// A job whose input is still open has no percentage, since nobody knows its total.
export function progressGauge(job) {
  const figure = isOpen(job) ? "input open" : job.tasks === 0 ? "no tasks" : share(job.succeeded + job.failed, job.tasks);
  return gauge(progress(job), figure.endsWith("%") ? figure : h("span.quiet", figure), figure.endsWith("%") ? "4.5ch" : "auto");
}

export const timeLeft = (job) => `${job.guessed ? "~" : ""}${roughly(job.seconds_left)}`;

export function timing(job, now) {
  const elapsed = between(job.submitted, job.ended ?? now) - (job.idle_seconds ?? 0);
  if (job.ended) return h("span.quiet", `took ${duration(elapsed)}`);
  if (job.seconds_left) return `${timeLeft(job)} left`;
  if (job.backlog_seconds) return `at least ${roughly(job.backlog_seconds)} left`;
  if (job.stalled || job.straggling) return h("a", { href: jobLink(job.id) }, job.stalled ? "why it waits" : "a task runs late");
  return h("span.quiet", `for ${roughly(elapsed)}`);
}
