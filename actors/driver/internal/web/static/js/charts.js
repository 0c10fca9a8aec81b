import { h } from "./dom.js";
import { compact, duration, percent, plural } from "./format.js";

// axis labels positions, each [fraction, text].
export const axis = (labels) =>
  h("div.axis", { "aria-hidden": "true" }, labels.map(([at, text]) =>
    h(`span.${at < 0.02 ? "first" : at > 0.97 ? "last" : ""}`, { style: { left: percent(at, 1) } }, text)));

// roundUp gives the least of 1, 2 and 5 times a power of ten that reaches n.
function roundUp(n, factors = [1, 2, 5, 10]) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * factors.find((factor) => factor * power >= n * (1 - 1e-9));
}

const clockSteps = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

// timeTicks gives round times within a span, each [fraction, text].
export function timeTicks(from, to) {
  const least = (to - from) / 9;
  const step = least <= 10 ? roundUp(least) : (clockSteps.find((s) => s >= least) ?? 86400 * roundUp(least / 86400));
  const decimals = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
  const ticks = [];
  for (let n = Math.ceil(from / step); n * step <= to; n++) {
    ticks.push([(n * step - from) / (to - from), step < 15 ? `${(n * step).toFixed(decimals)} s` : duration(n * step)]);
  }
  return ticks;
}

// timeChart draws series, each {state, values, filled}, whose values are step seconds apart and end now.
// Its scale reaches at least to least.
export function timeChart({ label, series, step, reach, describe, least = 0 }) {
  const top = roundUp(Math.max(least, ...series.flatMap((s) => s.values)) || 2, [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10]);
  const last = series[0].values.length - 1;
  const x = (i) => Math.max(0, 100 - (100 * (last - i) * step) / reach).toFixed(2);
  const paths = series.filter((s) => s.values.some(Boolean)).map(({ state, values, filled }) => {
    const points = values.map((value, i) => `${x(i)},${(100 - (100 * value) / top).toFixed(2)}`);
    // The pen is lifted while a series rests at zero.
    const line = points.map((point, i) => (i > 0 && (values[i] || values[i - 1]) ? "L" : "M") + point).join("");
    return [filled && h(`path.area.${state}`, { d: `M${x(0)},100 ${points.join(" ")} 100,100Z` }), h(`path.edge.${state}`, { d: line })];
  });
  const tip = (at) => {
    const back = Math.round(((1 - at) * reach) / step);
    return back <= last && `${back ? `${duration(back * step)} ago` : "now"}\n${describe(last - back)}`;
  };
  return h("div.chart",
    h("div.scale", { "aria-hidden": "true" }, [top, top / 2, 0].map((value) => h("span", compact(value)))),
    h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label, model: { tip } },
      h("path.rule", { d: "M0,0H100M0,50H100M0,100H100" }), paths),
    axis([[0, `${duration(reach)} ago`], [0.5, `${duration(reach / 2)} ago`], [1, "now"]]));
}

// histogram draws bins on a logarithmic scale. Those that start at slow seconds or more stand out.
export function histogram(bins, slow) {
  const most = Math.max(...bins.map((bin) => bin.count));
  const [low, high] = [bins[0].from, bins.at(-1).to];
  const columns = bins.map(({ from, to, count }) =>
    h("div", { model: { tip: () => `${plural(count, "task")}\n${duration(from)} to ${duration(to)}` } },
      count > 0 && h(`span.${from >= slow ? "straggler" : "succeeded"}`, { style: { height: `max(3px, ${percent(count, most)})` } })));
  return h("div",
    h("div.histogram", { role: "img", "aria-label": `Durations from ${duration(low)} to ${duration(high)}` }, columns),
    axis([0, 0.25, 0.5, 0.75, 1].map((at) => [at, duration(low * (high / low) ** at)])));
}
