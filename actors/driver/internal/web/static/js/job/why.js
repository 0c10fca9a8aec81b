import { withCures } from "../cures.js";
import { h } from "../dom.js";

export const whyTasksWait = (reasons) =>
  reasons.length > 0 && h("div.why", { id: "why" },
    h("h3", reasons.some(({ tasks }) => tasks > 0) ? "Why tasks wait" : "Why it has not ended"),
    h("ul.stack", reasons.map(({ text }) => h("li.stack", withCures(text)))));
