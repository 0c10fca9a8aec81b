import { h } from "../dom.js";
import { count, duration } from "../format.js";
import { changed, taskLink } from "../place.js";
import { buttons, card, choices, empty, pill, table } from "../widgets.js";

export const tasksPerPage = 15;
const shownLength = 300;

export function tasksCard(job, fetched, params) {
  const tasks = fetched.slice(0, tasksPerPage);
  const states = ["failed", ...(job.ended ? ["cancelled"] : ["running", "waiting"]), "succeeded"];
  const tools = [
    h("input", {
      type: "number", min: 1, max: job.tasks, placeholder: "Go to task", "aria-label": "Go to task",
      model: { go: (text) => (text ? taskLink(job.id, Number(text)) : changed({})) },
    }),
    choices("State", "state", [[undefined, "All"], ...states.map((state) => [state, `${state} ${count(job[state])}`])], { after: undefined }),
    buttons("Pages", ["First", params.after && changed({ after: undefined })], ["Next", fetched.length > tasks.length && changed({ after: tasks.at(-1).task })]),
  ];
  return card({ id: "tasks", title: "Tasks", tools }, tasks.length === 0 ? empty(`No ${params.state ?? ""} tasks`) : table([
    ["Task", "", (t) => h("a", { href: taskLink(job.id, t.task) }, h("b", t.task))],
    ["State", "", (t) => pill(t.state)],
    !job.needs.function && ["Arguments", "fill", (t) => h("code", (t.args ?? []).join(" ").slice(0, shownLength))],
    ["Host", "wide", (t) => t.host],
    ["Attempt", "number.wide", (t) => t.attempt],
    ["Time", "number", (t) => t.seconds && duration(t.seconds)],
    tasks.some((t) => t.cause) && ["Cause", "fill.wide", (t) => t.cause?.slice(0, shownLength)],
  ], tasks));
}
