import { withCures } from "../cures.js";
import { h } from "../dom.js";

export const whyTasksWait = (reasons) =>
  reasons.length > 0 && h("div.why", { id: "why" }, h("h3", "Why tasks wait"), h("ul.stack", reasons.map(({ text }) => h("li.stack", withCures(text)))));
