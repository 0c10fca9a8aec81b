// Draws boxes that depend on each other: in columns from left to right, or in rows where there is no room for that.

import { h } from "./dom.js";

// untangle leaves out the edges that close a cycle, as those of stages that take turns do, and those that a longer
// chain implies, which would only add clutter. It also gives the ancestors of each node.
function untangle(count, edges) {
  const ancestors = Array.from({ length: count }, () => new Set());
  const kept = [];
  for (const edge of edges.toSorted((a, b) => (a.from > a.to) - (b.from > b.to) || a.to - b.to || b.from - a.from)) {
    const { from, to } = edge;
    if (ancestors[from].has(to) || ancestors[to].has(from)) continue;
    kept.push(edge);
    for (const own of ancestors.filter((own, at) => at === to || own.has(to))) {
      for (const earlier of [from, ...ancestors[from]]) own.add(earlier);
    }
  }
  return { shown: kept, ancestors };
}

// flow takes nodes, each {content, href, current, model}, and edges, each {from, to, dashed, critical} by the nodes' places.
export function flow(label, nodes, edges) {
  const { shown, ancestors } = untangle(nodes.length, edges);
  const depths = nodes.map(() => 0);
  for (const { from, to } of shown.toSorted((a, b) => ancestors[a.to].size - ancestors[b.to].size)) depths[to] = Math.max(depths[to], depths[from] + 1);
  // A box that nothing comes before stands next to the first box that needs it.
  nodes.forEach((_, at) => {
    const next = shown.filter(({ from }) => from === at).map(({ to }) => depths[to]);
    if (ancestors[at].size === 0 && next.length > 0) depths[at] = Math.min(...next) - 1;
  });
  const layers = Array.from({ length: Math.max(...depths) + 1 }, () => []);
  nodes.forEach((node, at) => layers[depths[at]].push({ key: `${at}`, node, sources: [] }));
  // An edge that passes a layer gets a gap in it, so that it runs between the boxes and not behind them.
  const routes = shown.map((edge) => {
    const stops = [`${edge.from}`];
    for (let depth = depths[edge.from] + 1; depth <= depths[edge.to]; depth++) {
      const key = depth === depths[edge.to] ? `${edge.to}` : `${edge.from}/${depth}`;
      if (!layers[depth].some((stop) => stop.key === key)) layers[depth].push({ key, sources: [] });
      layers[depth].find((stop) => stop.key === key).sources.push(stops.at(-1));
      stops.push(key);
    }
    return { ...edge, stops };
  });
  // Each stop goes level with those that lead to it, which keeps edges from crossing.
  layers.slice(1).forEach((layer, before) => {
    const place = (key) => layers[before].findIndex((stop) => stop.key === key);
    const level = ({ sources }) => (sources.length ? sources.reduce((sum, key) => sum + place(key), 0) / sources.length : nodes.length * edges.length);
    layer.sort((a, b) => level(a) - level(b));
  });
  const box = ({ key, node }) =>
    node ? h("a.node", { href: node.href, "aria-current": node.current && "true", "data-key": key, model: node.model }, node.content) : h("i", { "data-key": key });
  return h("div.flow-frame", h("div.flow", { role: "group", "aria-label": label },
    h("flow-edges", { model: routes }), layers.map((layer) => h("div.layer", layer.map(box)))));
}

class FlowEdges extends HTMLElement {
  #resizes = new ResizeObserver(() => this.#paint());

  connectedCallback() {
    this.#resizes.observe(this);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
  }

  // The boxes come after this element, so they have not been brought up to date yet.
  draw() {
    queueMicrotask(() => this.#paint());
  }

  #paint() {
    if (!this.isConnected) return;
    const origin = this.getBoundingClientRect();
    const downward = getComputedStyle(this.parentElement).flexDirection === "column";
    // along runs with the flow, and across at right angles to it.
    const point = (along, across) => (downward ? [across - origin.left, along - origin.top] : [along - origin.left, across - origin.top]).join();
    const extentOf = (key) => {
      const { left, right, top, bottom } = this.parentElement.querySelector(`.layer > [data-key="${key}"]`).getBoundingClientRect();
      return downward ? { start: top, end: bottom, middle: (left + right) / 2 } : { start: left, end: right, middle: (top + bottom) / 2 };
    };
    this.replaceChildren(h("svg", { "aria-hidden": "true" }, this.model.map(({ stops, dashed, critical }) => {
      const extents = stops.map(extentOf);
      const target = extents.at(-1);
      const curves = extents.slice(1).map((to, at) => {
        const from = extents[at];
        const end = to === target ? to.start - 6 : to.start;
        const half = (from.end + end) / 2;
        return `${at ? "L" : "M"}${point(from.end, from.middle)}C${point(half, from.middle)} ${point(half, to.middle)} ${point(end, to.middle)}`;
      });
      const style = critical ? "critical" : "";
      const corners = [[0, 0], [-7, -4], [-7, 4]].map(([along, across]) => point(target.start + along, target.middle + across));
      return [h(`path.${style}.${dashed ? "dashed" : ""}`, { d: curves.join("") }), h(`path.head.${style}`, { d: `M${corners.join("L")}Z` })];
    })));
  }
}

customElements.define("flow-edges", FlowEdges);
