// The timeline's card: its controls, its lanes, and what pointing at them tells.

import { axis, timeTicks } from "../charts.js";
import { h } from "../dom.js";
import { compact, count, duration, facts, plural } from "../format.js";
import { changed, hostLink, taskLink } from "../place.js";
import { buttons, card, choices, empty, hostTools, legend, pager } from "../widgets.js";
import { barAt, inset } from "./lane.js";

const palettes = {
  outcome: { succeeded: "succeeded", straggler: "straggler", running: "running", failed: "failed", lost: "executor lost", preempted: "preempted", stopped: "stopped", skipped: "up to date" },
  locality: { host: "on a preferred host", rack: "in its rack", elsewhere: "elsewhere", none: "no preference" },
};
// The legend has these only when they are in view.
const rare = ["lost", "preempted", "stopped", "skipped"];
const shortestSpan = 1e-4;

export function timelineCard(job, timeline, analysis, criticalPath, params) {
  const { lanes, from, to, dense } = timeline;
  if (lanes.length === 0 && !params.match && !params.host && !params.offset) {
    return card({ id: "timeline", title: "Timeline" }, empty("No attempt has started", !job.ended && "Attempts appear here, by executor, as they start."));
  }
  const colouring = params.colour === "locality" ? "locality" : "outcome";
  const names = palettes[colouring];
  const label = ([name, text]) => [name, colouring === "locality" ? `${text} ${count(analysis.locality[name])}` : text];
  const ticks = timeTicks(from, to);
  const tools = [hostTools(), choices("Colour", "colour", [[undefined, "Outcome"], ["locality", "Locality"]]), zoomButtons(timeline, params)];
  const view = { from, to, dense, ticks, colouring, states: Object.keys(names), marksPath: criticalPath?.tasks > 1 };
  const anyBar = (test) => lanes.some((lane) => lane.bars.some(test));
  const inView = ([name]) => !rare.includes(name) || anyBar((bar) => bar.outcome === name) || lanes.some((lane) => lane.load?.[name]);
  const roomy = lanes.length <= 10;
  return card({ id: "timeline", title: "Timeline", tools },
    lanes.length === 0 ? empty("No executor matches") : h(`div.timeline.${roomy ? "roomy" : ""}`,
      lanes.map((lane) => [laneName(lane), lanePlot(job, lane, view, laneHeight(lane, lanes.length, roomy))]), axis(ticks)),
    h("div.row",
      h("div.grow", legend(...Object.entries(names).filter(inView).map(label), ["retry"],
        anyBar((bar) => bar.copy) && ["copy", "speculative copy"], view.marksPath && ["critical", "critical path"])),
      h("span.facts.wide", dense ? "Too many attempts to draw: height is load. Drag to zoom." : "Drag to zoom; click an attempt to open it.")),
    pager(timeline));
}

function laneHeight({ tracks }, lanes, roomy) {
  const wanted = tracks * (roomy ? 12 : 6) + 2 * inset;
  return Math.round(Math.max(roomy ? 40 : 22, Math.min(wanted, 480 / lanes)));
}

function zoomTo(from, to) {
  return changed({ from: from.toFixed(6), to: Math.max(to, from + shortestSpan).toFixed(6) });
}

function zoomButtons({ from, to, first, last }, params) {
  const span = to - from;
  const all = params.to && changed({ from: undefined, to: undefined });
  const shifted = (by) => zoomTo(from + by, to + by);
  const named = (text) => ({ "aria-label": text, title: text });
  return buttons("Zoom",
    ["‹", all && from > first && shifted(-Math.min(span / 2, from - first)), named("Earlier")],
    ["−", all && (2 * span >= last - first ? all : zoomTo(from - span / 2, to + span / 2)), named("Zoom out")],
    ["+", zoomTo(from + span / 4, to - span / 4), named("Zoom in")],
    ["›", all && to < last && shifted(Math.min(span / 2, last - to)), named("Later")],
    ["All", all]);
}

function laneName(lane) {
  const trouble = facts(lane.failed && `${compact(lane.failed)} failed`, lane.lost && `${compact(lane.lost)} lost`);
  return h("div.name",
    h("a", { href: hostLink(lane.host), title: `${lane.host}, executor ${lane.executor}` }, lane.host),
    h("small", lane.succeeded > 0 && h("span.quiet", `${count(lane.succeeded)} × ${duration(lane.mean_seconds)} `), trouble && h("span.bad", trouble)));
}

function lanePlot(job, lane, view, height) {
  const time = (at) => view.from + at * (view.to - view.from);
  const model = {
    lane, view,
    tip(x, y, width) {
      const bar = barAt(lane, view, x, y, width);
      return bar ? describeBar(bar, lane) : view.dense && describeLoad(lane, view, x);
    },
    open(x, y, width) {
      const bar = barAt(lane, view, x, y, width);
      return bar && taskLink(job.id, bar.task);
    },
    zoom: (left, right) => zoomTo(time(left), time(right)),
  };
  const label = `${lane.host}: ${plural(lane.succeeded, "attempt")} succeeded, ${lane.failed} failed, ${lane.lost} lost`;
  return h("lane-plot", { model, role: "img", "aria-label": label, style: { "min-height": `${height}px` } });
}

function describeBar(bar, lane) {
  const which = bar.copy ? ", a speculative copy" : bar.attempt > 1 ? `, attempt ${bar.attempt}` : "";
  return `Task ${bar.task}${which}\n${facts(bar.stage, bar.critical && "on the critical path", palettes.outcome[bar.outcome], duration(bar.seconds), lane.host, bar.locality !== "none" && palettes.locality[bar.locality])}`;
}

function describeLoad({ host, load = {} }, { states, colouring }, x) {
  const parts = states.map((state) => {
    const busy = load[state]?.[Math.floor(x * load[state].length)];
    return busy && `${compact(busy)} ${palettes[colouring][state]}`;
  });
  return `${host}, attempts at once\n${facts(...parts) || "none"}`;
}
