import { h } from "./dom.js";

// Each column is [heading, classes, cell], or false. The classes say how it gives way to the others:
//   fill takes the room that is left and wraps, name wraps at a modest width, state holds a pill and bar a gauge. The others never wrap.
// Where the table does not fit, each row becomes a block. Cells of class labelled then get their heading in front.
// key gives what tells a row from the others, so that it keeps the focus when rows are added above it.
// leastWidth is the pixels below which even a table that fits leaves too little room for names.
export function table(columns, rows, key, leastWidth = 440) {
  const shown = columns.filter(Boolean);
  const cell = (row, [heading, classes, content]) =>
    h(`td.${classes}`, { "data-label": heading }, classes.includes("name") ? h("span", content(row)) : content(row));
  return h("table-frame", { model: { leastWidth } }, h("table",
    h("thead", h("tr", shown.map(([heading, classes]) => h(`th.${classes}`, { scope: "col" }, heading)))),
    h("tbody", rows.map((row) => h("tr", { "data-key": key?.(row) }, shown.map((column) => cell(row, column)))))));
}

// <table-frame> is in the state "stacked" while its table, with the content that it has, would be too wide for it.
class TableFrame extends HTMLElement {
  #states = this.attachInternals().states;
  #width;
  #resizes = new ResizeObserver(() => this.clientWidth === this.#width || requestAnimationFrame(() => this.#fit()));

  connectedCallback() {
    this.#resizes.observe(this);
    this.#fit();
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
  }

  // A table that has been stacked stays so at that width, or it would jump back and forth as its figures change.
  patched() {
    if (!this.#states.has("stacked")) this.#fit();
  }

  #fit() {
    this.#states.delete("stacked");
    this.#width = this.clientWidth;
    if (this.#width < this.model.leastWidth || this.scrollWidth > this.#width) this.#states.add("stacked");
  }
}

customElements.define("table-frame", TableFrame);
