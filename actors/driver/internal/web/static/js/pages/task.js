import { get, route } from "../api.js";
import { h } from "../dom.js";
import { bytes, duration, facts, moment } from "../format.js";
import { hostLink, jobLink, taskLink } from "../place.js";
import { buttons, card, empty, pill } from "../widgets.js";
import { jobTitle, whyTasksWait } from "./job.js";

export const taskPage = {
  async load(_, id, number) {
    const [job, task] = await Promise.all([get(`jobs/${id}`), get(`jobs/${id}/tasks/${number}`)]);
    return { job, task, why: task.state === "waiting" ? await get(`jobs/${id}/why`) : [] };
  },
  view: ({ job, task, why }) => ({
    title: `Task ${task.task} of job ${job.id}`,
    pause: task.state === "succeeded" || job.ended ? 3000 : undefined,
    content: [
      h("div.row",
        h("h1", h("a", { href: jobLink(job.id) }, jobTitle(job)), ` / Task ${task.task}`), h("span.grow", pill(task.state)),
        buttons("Tasks", ["Previous", task.task > 1 && taskLink(job.id, task.task - 1)], ["Next", task.task < job.tasks && taskLink(job.id, task.task + 1)])),
      card({ id: "input" },
        section("Command", h("code.command", job.command)),
        task.args.length > 0 && section("Arguments", h("div.row", task.args.map((arg) => h("code.command", arg)))),
        task.prefer.length > 0 && section("Preferred hosts", h("p", task.prefer.join(", "))),
        whyTasksWait(why)),
      task.attempts.length === 0 && card({ id: "no-attempts" }, empty("No attempt has been recorded")),
      task.attempts.map((attempt, at) => attemptCard(job, task, attempt, at)).reverse(),
    ],
  }),
};

const section = (title, ...body) => h("div.stack", h("h3", title), body);

function attemptCard(job, task, a, at) {
  const stream = (name) => a[name] && section(
    [`${job.needs.function && name === "stdout" ? "result" : name} · ${bytes(a[name].bytes)}`, a[name].cut && ", the end shown",
      a.final && a[name].text && [" · ", h("a", { href: route(`jobs/${job.id}/tasks/${task.task}/${name}`) }, "open")]],
    a[name].text ? h("pre", { tabindex: 0 }, a[name].text.replaceAll("\r\n", "\n")) : !job.needs.function && h("p.quiet", "No longer kept."));
  return card({ id: `attempt-${at}` },
    h("header.row",
      h("h2", `Attempt ${a.attempt}${a.copy ? " (a copy)" : ""}`), pill(a.outcome), h("span.grow", a.cause !== a.outcome && a.cause),
      h("span.facts", a.host && [h("a", { href: hostLink(a.host), title: a.executor }, a.host), " · "],
        facts(moment(a.started), duration(a.seconds), a.locality && `locality ${a.locality}`, a.peak_memory && `${bytes(a.peak_memory)} at most`))),
    a.error && a.error !== a.cause && section("error", h("pre", a.error)),
    stream("stdout"), stream("stderr"),
    a.outcome === "running" && !job.needs.function &&
      h("p.quiet", "Its output appears here when it ends. To follow it now: ", h("code", `muster logs ${job.id} --task ${task.task} -f`)),
    a.final && !a.stdout && !a.stderr && h("p.quiet", "It printed nothing."));
}
