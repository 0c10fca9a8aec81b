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

// A narrow table leaves out the cells that have only a zero.
export const unlessZero = (n) => (n > 0 ? count(n) : h("span.quiet.zero", "0"));
export const alarming = (n) => (n > 0 ? h("span.bad", count(n)) : unlessZero(n));

// meter shows amounts by state as parts of a total, and perhaps a mark to compare them with.
export function meter(parts, total, mark) {
  const shown = Object.entries(parts).filter(([, amount]) => amount > 0);
  const label = `${shown.map(([state, amount]) => `${count(amount)} ${state}`).join(", ") || "none"} of ${count(total)}`;
  return h("div.meter", { role: "img", "aria-label": label },
    shown.map(([state, amount]) => h(`span.${state}`, { style: { width: `max(3px, ${percent(amount, total)})` } })),
    mark > 0 && h("i", { style: { left: percent(mark, total) } }));
}

export const gauge = (bar, figure, width = "9ch") => h("div.gauge", { style: { "--figure": width } }, bar, h("span", figure));

// Each button is [text, href, attributes]. One without an href is disabled, but keeps the focus if it has it.
export const buttons = (label, ...items) =>
  h("div.choices", { role: "group", "aria-label": label, "data-key": label },
    items.map(([text, href, attributes]) => h("a", { ...(href ? { href } : { role: "link", "aria-disabled": "true", tabindex: -1 }), ...attributes }, text)));

// withChosen adds the value that is in force to some options, if they lack it, so that no filter is ever hidden.
function withChosen(options, name) {
  const chosen = here().params[name];
  return options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
}

// choices sets a parameter to one of some [value, text], and changes others along with it.
export const choices = (label, name, options, along = {}) =>
  buttons(label, ...withChosen(options, name).map(([value, text]) =>
    [text, changed({ ...along, [name]: value }), { "aria-current": here().params[name] === value && "true", "data-key": `=${value}` }]));

// menu is like choices for many or long values.
export const menu = (label, name, values, along = {}) =>
  h("select", { "aria-label": label, "data-key": label, model: { value: here().params[name] ?? "", go: (value) => changed({ ...along, [name]: value || undefined }) } },
    withChosen([[undefined, label], ...values.map((value) => [value, value])], name).map(([value = "", text]) => h("option", { value }, text)));

export const searchBox = (label, name, along = {}) =>
  h("input", {
    type: "search", placeholder: label, "aria-label": label, "data-key": label, autocomplete: "off", spellcheck: "false",
    model: { value: here().params[name] ?? "", search: (text) => changed({ ...along, [name]: text || undefined }) },
  });

// chip shows a filter that a link has set, and lifts it.
export function chip(name, along = {}) {
  const value = here().params[name];
  return value !== undefined && h("a.chip", { href: changed({ ...along, [name]: undefined }), title: "Remove this filter" }, h("span", `${name} `, h("b", value || "(none)")), " ×");
}

export const hostTools = () => [
  chip("host", { offset: undefined }),
  searchBox("Find a host", "match", { offset: undefined, host: undefined }),
  choices("Order", "order", [[undefined, "By name"], ["failures", "Most failures"], ["slowness", "Slowest"]], { offset: undefined }),
];

// pages has the way to the previous and the next page of a list, and says which part of it is shown.
export const pages = (shown, previous, next) =>
  h("div.row", { "data-key": "pages" }, buttons("Pages", ["Previous", previous], ["Next", next]), h("span.facts", shown));

export const partOf = (offset, size, total) => `${count(Math.min(offset + 1, total))}–${count(Math.min(offset + size, total))} of ${count(total)}`;

export function pager({ total, per_page: size }) {
  const offset = Number(here().params.offset ?? 0);
  return (offset > 0 || total > size) &&
    pages(partOf(offset, size, total), offset > 0 && changed({ offset: Math.max(0, offset - size) || undefined }), offset + size < total && changed({ offset: offset + size }));
}

// Each item is [class, text].
export const legend = (...items) => h("div.legend", items.filter(Boolean).map(([name, text = name]) => h(`span.${name}`, text)));
