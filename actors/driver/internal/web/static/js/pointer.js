// Tooltips, clicks and drags on charts. An element takes part through its model, whose functions
// tip(x, y, width), open(x, y, width) and zoom(from, to) get positions as fractions of its size.

import { printable } from "./dom.js";

const leastDrag = 6;
const tip = document.getElementById("tip");
const selection = document.getElementById("selection");
let drag;

const chartAt = (event) => event.composedPath().find((element) => element.model?.tip);
const across = (box, x) => Math.min(1, Math.max(0, (x - box.left) / box.width));

function spot(chart, event) {
  const box = chart.getBoundingClientRect();
  return [across(box, event.clientX), (event.clientY - box.top) / box.height, box.width];
}

function showTip(event) {
  const chart = chartAt(event);
  const text = !drag && chart?.model.tip(...spot(chart, event));
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = printable(text);
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(4, event.clientY - tip.offsetHeight - 10)}px`;
}

function showSelection(event) {
  selection.hidden = !drag || Math.abs(event.clientX - drag.x) < leastDrag;
  if (selection.hidden) return;
  const { top, height } = drag.chart.parentElement.getBoundingClientRect();
  Object.assign(selection.style, {
    top: `${top}px`, height: `${height}px`,
    left: `${Math.min(drag.x, event.clientX)}px`, width: `${Math.abs(event.clientX - drag.x)}px`,
  });
}

function release(event) {
  const ended = drag;
  drag = undefined;
  selection.hidden = true;
  if (!ended || event.type === "pointercancel") return;
  const { chart, x } = ended;
  const box = chart.getBoundingClientRect();
  const address = Math.abs(event.clientX - x) < leastDrag
    ? chart.model.open(...spot(chart, event))
    : chart.model.zoom(across(box, Math.min(x, event.clientX)), across(box, Math.max(x, event.clientX)));
  if (address) location.hash = address;
}

export function watchPointer() {
  addEventListener("pointerdown", (event) => {
    const chart = chartAt(event);
    if (event.button === 0 && chart?.model.zoom) drag = { chart, x: event.clientX };
  });
  addEventListener("pointermove", (event) => {
    showTip(event);
    showSelection(event);
  });
  addEventListener("pointerup", release);
  addEventListener("pointercancel", release);
  for (const type of ["scroll", "hashchange"]) addEventListener(type, () => (tip.hidden = true));
}
