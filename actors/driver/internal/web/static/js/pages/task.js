import { route } from "../api.js";
import { driver } from "../connection.js";
import { canRetry, copyable, cure } from "../cures.js";
import { h, printable } from "../dom.js";
import { bytes, count, duration, facts, moment, plural } from "../format.js";
import { taskName } from "../job/tasks.js";
import { whyTasksWait } from "../job/why.js";
import { jobTitle, taskPill } from "../jobs.js";
import { hostLink, jobLink, link, taskLink } from "../place.js";
import { buttons, card, empty, pill } from "../widgets.js";

export const taskPage = {
  async load(get, _, id, number) {
    const [job, task] = await Promise.all([get(`jobs/${id}`), get(`jobs/${id}/tasks/${number}`)]);
    const why = task.state === "waiting" && !task.waits ? await get(`jobs/${id}/why`) : [];
    return { job, task, why: why.filter(({ rule }) => rule !== "dependency") };
  },
  view: ({ job, task, why }) => ({
    title: `Task ${task.task} of job ${job.id}`,
    pause: task.state === "succeeded" || job.ended ? 3000 : undefined,
    content: [
      h("div.stack.heading",
        h("p", h("a", { href: jobLink(job.id) }, jobTitle(job)), task.stage && [" / ", h("a", { href: link(`/jobs/${job.id}`, { stage: task.stage }), model: { reveal: "tasks" } }, task.stage)]),
        h("div.row", h("h1", `Task ${task.task}`, task.id && `: ${task.id}`), h("span.grow", statePill(task)),
          buttons("Tasks", ["Previous", task.task > 1 && taskLink(job.id, task.task - 1)], ["Next", task.task < job.tasks && taskLink(job.id, task.task + 1)]))),
      (task.waits || why.length > 0) && card({ id: "waits" }, task.waits ? waitsFor(job, task) : whyTasksWait(why)),
      inputCard(job, task),
      task.attempts.length === 0 && card({ id: "no-attempts" }, empty("No attempt has been recorded")),
      task.attempts.map((attempt, at) => attemptCard(job, task, attempt, at)).reverse(),
    ],
  }),
};

const section = (title, ...body) => h("div.stack", h("h3", title), body);

function statePill(task) {
  if (task.waits) return task.state === "waiting" ? pill("waiting", "blocked") : pill("cancelled", "held back");
  return taskPill({ ...task, skipped: task.attempts.some((a) => a.final && a.skipped) });
}

function waitsFor(job, { state, waits }) {
  const item = (parent) => h("li", h("span", taskPill(parent)), h("div", taskName(waits.job, parent), h("span.facts", " ", facts(parent.cause, parent.host && `on ${parent.host}`))));
  const subject = waits.job === job.id ? plural(waits.count, "task") : ["the same task of ", h("a", { href: jobLink(waits.job) }, `job ${waits.job}`)];
  const failed = [...waits.tasks, waits.root].some((parent) => parent?.state === "failed" || parent?.state === "cancelled");
  return [
    h("h2", state === "waiting" ? ["It waits for ", subject, " to succeed"] : ["It did not run, since ", subject, " did not succeed"]),
    h("ul.items", waits.tasks.map(item)),
    waits.count > waits.tasks.length && h("p.facts", `and ${count(waits.count - waits.tasks.length)} more`),
    waits.root && section("The wait goes back to", h("ul.items", item(waits.root))),
    failed && (waits.job !== job.id || canRetry(job)) && cure("To run that again:", `muster retry ${waits.job}`),
  ];
}

function inputCard(job, task) {
  // A command that can only be shown with escapes would not do the same if it were pasted.
  const pastable = task.command && !task.escaped && printable(task.command) === task.command;
  return card({ id: "input" },
    task.command ? section("Command", pastable ? copyable(task.command) : h("code.command", { tabindex: 0 }, task.command))
      : section(task.problem ? "Command" : "Function", h("code.command", (!task.problem && task.stage) || job.command)),
    task.problem && h("p.bad", `It cannot run: ${task.problem}`),
    !job.graph && task.args.length > 0 && section("Arguments", h("div.row", task.quoted_args.map((arg) => h("code.command", arg)))),
    task.folder && section("Folder", h("code.path", task.folder)),
    task.prefer.length > 0 && section("Preferred hosts", h("p", task.prefer.join(", "))),
    task.state === "failed" && [
      canRetry(job) && (job.needs.gang ? cure("To run its gang again:", `muster retry ${job.id}`) : cure("To run it again:", `muster retry ${job.id} --tasks ${task.task}`)),
      task.command && cure("To try it by hand:", `muster show ${job.id} ${task.task} --script > task.sh`),
    ]);
}

// A carriage return starts its line anew, as a progress bar does on a terminal. Only the last state is shown.
const asOnTerminal = (text) => text.split("\n").map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");

function attemptCard(job, task, a, at) {
  const isResult = (name) => job.needs.function && name === "stdout" && !a[name].text;
  const stream = (name) => a[name] && section(
    [`${isResult(name) ? "result" : name} · ${bytes(a[name].bytes)}`, a[name].cut && a[name].text && (a.final && !a[name].gone ? ", the end shown" : ", only the end kept"),
      a.final && !a[name].gone && a[name].text && [" · ", h("a", { href: route(`jobs/${job.id}/tasks/${task.task}/${name}`) }, "open")]],
    a[name].text ? h("div.output", { tabindex: 0 }, h("pre", asOnTerminal(a[name].text))) : !isResult(name) && h("p.quiet", "No longer kept."));
  const outcome = a.skipped ? pill("skipped", "up to date") : pill(a.preempted ? "preempted" : a.unreachable ? "unreachable" : a.outcome);
  return card({ id: `attempt-${at}` },
    h("header.row",
      h("h2", `Attempt ${a.attempt}${a.copy ? " (a copy)" : ""}`), outcome, h("span.grow.path", a.cause !== a.outcome && a.cause),
      h("span.facts", a.host && [h("a", { href: hostLink(a.host), title: a.executor }, a.host), " · "],
        facts(moment(a.started), duration(a.seconds), a.locality && `locality ${a.locality}`, a.peak_memory && `${bytes(a.peak_memory)} at most`))),
    a.error && a.error !== a.cause && section("error", h("pre.output", a.error)),
    a.hint && !a.error?.includes(a.hint) && h("p", a.hint),
    stream("stdout"), stream("stderr"),
    a.outcome === "running" && !job.needs.function &&
      (driver.local ? h("p.quiet", "Its output appears here when it ends.") : cure("Its output appears here when it ends. To follow it now:", `muster logs ${job.id} --task ${task.task} -f`)),
    a.skipped ? h("p.quiet", "It did not run, since its outputs were up to date.") : a.final && !a.stdout && !a.stderr && h("p.quiet", "It printed nothing."));
}
