import { h } from "../dom.js";
import { count, duration } from "../format.js";
import { taskPill } from "../jobs.js";
import { changed, taskLink } from "../place.js";
import { table } from "../table.js";
import { card, chip, choices, empty, pages } from "../widgets.js";

export const tasksPerPage = 15;
const shownLength = 300;

export const taskName = (jobId, task) => h("a", { href: taskLink(jobId, task.task) }, h("b", task.task), " ", h("code", task.label));

// One task more than a page is fetched, which tells whether there are more in the direction of the last step.
export function tasksCard(job, fetched, params) {
  const tasks = params.before ? fetched.slice(-tasksPerPage) : fetched.slice(0, tasksPerPage);
  const more = fetched.length > tasks.length;
  const first = { after: undefined, before: undefined };
  const states = ["failed", ...(job.ended ? [] : ["running", "waiting"]), "succeeded", ...(job.cancelled ? ["cancelled"] : [])];
  const tools = [
    chip("stage", first),
    h("input", {
      type: "number", min: 1, max: job.tasks, placeholder: "Go to task", "aria-label": "Go to task", "data-key": "go",
      model: { go: (text) => (text ? taskLink(job.id, Number(text)) : changed({})) },
    }),
    choices("State", "state", [[undefined, "All"], ...states.map((state) => [state, "stage" in params ? state : `${state} ${count(job[state])}`])], first),
  ];
  const previous = (params.before ? more : params.after) && changed({ ...first, before: tasks[0]?.task ?? Number(params.after) + 1 });
  const next = (params.before || more) && changed({ ...first, after: tasks.at(-1)?.task });
  return card({ id: "tasks", title: "Tasks", tools }, tasks.length === 0 ? empty(`No ${params.state ?? ""} tasks`) : table([
    ["Task", "fill.most", (t) => taskName(job.id, t)],
    ["State", "state", taskPill],
    job.graph && ["Stage", "name.labelled", (t) => t.stage],
    ["Host", "name.long", (t) => t.host],
    ["Attempt", "number.labelled", (t) => t.attempt],
    ["Time", "number", (t) => t.seconds && duration(t.seconds)],
    tasks.some((t) => t.cause) && ["Cause", "name", (t) => t.cause?.slice(0, shownLength)],
  ], tasks, (t) => t.task, 760),
  Boolean(previous || next || params.before) && pages(tasks.length > 0 && `tasks ${count(tasks[0].task)}–${count(tasks.at(-1).task)}`, previous, next));
}
