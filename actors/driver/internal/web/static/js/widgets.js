// The parts that pages are made of.

import { h } from "./dom.js";
import { count, percent } from "./format.js";
import { changed, here } from "./place.js";

export const pill = (state, text = state) => h(`span.pill.${state}`, text);

export const card = ({ id, title, tools }, ...body) =>
  h("section.card", { id }, title && h("header.row", h("h2.grow", title), tools), body);

export const empty = (title, text, extra) => h("div.empty", h("strong", title), text && h("p", text), extra);

// Each item is [name, value, remark], or false.
export const stats = (...items) =>
  h("dl.stats", items.filter(Boolean).map(([name, value, remark]) => h("div", h("dt", name), h("dd", value, remark ? [" ", h("small", remark)] : false))));

export const alarming = (n) => (n > 0 ? h("span.bad", count(n)) : h("span.quiet", "0"));

// meter shows amounts by state as parts of a total, and perhaps a mark to compare them with.
export function meter(parts, total, mark) {
  const shown = Object.entries(parts).filter(([, amount]) => amount > 0);
  const label = `${shown.map(([state, amount]) => `${count(amount)} ${state}`).join(", ") || "none"} of ${count(total)}`;
  return h("div.meter", { role: "img", "aria-label": label },
    shown.map(([state, amount]) => h(`span.${state}`, { style: { width: `max(3px, ${percent(amount, total)})` } })),
    mark > 0 && h("i", { style: { left: percent(mark, total) } }));
}

export const gauge = (bar, figure, width = "9ch") => h("div.gauge", { style: { "--figure": width } }, bar, h("span", figure));

export const progress = (job) => meter({ succeeded: job.succeeded, failed: job.failed, running: job.running, cancelled: job.cancelled }, job.tasks);

// Each column is [heading, classes, cell], or false.
export function table(columns, rows) {
  const shown = columns.filter(Boolean);
  return h("div.scroll", h("table",
    h("thead", h("tr", shown.map(([heading, classes]) => h(`th.${classes}`, { scope: "col" }, heading)))),
    h("tbody", rows.map((row) => h("tr", shown.map(([, classes, cell]) => h(`td.${classes}`, cell(row))))))));
}

// Each button is [text, href, attributes]; one without an href is disabled.
export const buttons = (label, ...items) =>
  h("div.choices", { role: "group", "aria-label": label }, items.map(([text, href, attributes]) => h("a", { href, ...attributes }, text)));

// choices sets a parameter to one of some [value, text], and changes others along with it.
export const choices = (label, name, options, along = {}) =>
  buttons(label, ...options.map(([value, text]) =>
    [text, changed({ ...along, [name]: value }), { "aria-current": here().params[name] === value && "true" }]));

export const hostFilter = () =>
  h("input", {
    type: "search", placeholder: "Find a host", "aria-label": "Find a host", value: here().params.match,
    model: { go: (text) => changed({ match: text || undefined, offset: undefined }) },
  });

export const hostOrder = () =>
  choices("Order", "order", [[undefined, "By name"], ["failures", "Most failures"], ["slowness", "Slowest"]], { offset: undefined });

export function pager({ total, per_page: size }) {
  const offset = Number(here().params.offset ?? 0);
  if (offset === 0 && total <= size) return false;
  return h("div.row",
    h("span.facts", `${count(Math.min(offset + 1, total))}–${count(Math.min(offset + size, total))} of ${count(total)}`),
    buttons("Pages",
      ["Previous", offset > 0 && changed({ offset: Math.max(0, offset - size) || undefined })],
      ["Next", offset + size < total && changed({ offset: offset + size })]));
}

// Each item is [class, text].
export const legend = (...items) => h("div.legend", items.map(([name, text = name]) => h(`span.${name}`, text)));
