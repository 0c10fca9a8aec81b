// <lane-plot> paints one executor's attempts: as bars on tracks, or as load where they are too many.

// inset is the margin above and below a lane's tracks, in pixels.
export const inset = 3;
// reach is how far from a bar, in pixels, the pointer still finds it.
const reach = 3;

const fraction = (view, seconds) => (seconds - view.from) / (view.to - view.from);

// layer orders the painting. Trouble goes on top, so that a short failure is not hidden by its neighbours.
const layer = (bar) => ({ succeeded: 0, running: 1 })[bar.outcome] ?? 2;

// barAt finds the bar nearest to a point, which is given in fractions of the lane.
export function barAt(lane, view, x, y, width) {
  const track = Math.min(lane.tracks - 1, Math.floor(y * lane.tracks));
  let nearest;
  let least = reach / width;
  for (const bar of lane.bars) {
    const distance = Math.max(fraction(view, bar.start) - x, x - fraction(view, bar.start + bar.seconds), 0);
    if (bar.track === track && distance <= least) [nearest, least] = [bar, distance];
  }
  return nearest;
}

class LanePlot extends HTMLElement {
  #canvas = document.createElement("canvas");
  #resizes = new ResizeObserver(() => this.draw());

  connectedCallback() {
    this.append(this.#canvas);
    this.#resizes.observe(this);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
  }

  draw() {
    const { lane, view } = this.model;
    const { clientWidth: width, clientHeight: height } = this;
    Object.assign(this.#canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = this.#canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const plot = { pen, lane, view, width, height, colours: this.#colours(view.states) };
    pen.fillStyle = plot.colours.line;
    for (const [at] of view.ticks) pen.fillRect(Math.round(at * width), 0, 1, height);
    if (view.dense) paintLoad(plot);
    for (const bar of lane.bars.toSorted((a, b) => layer(a) - layer(b))) paintBar(plot, bar);
  }

  // A canvas cannot read the style sheet's variables, so each is resolved on an element.
  #colours(states) {
    const resolve = (className, variable) => {
      Object.assign(this.#canvas, { className }).style.color = `var(${variable})`;
      return getComputedStyle(this.#canvas).color;
    };
    return { line: resolve("", "--line"), text: resolve("", "--text"), ...Object.fromEntries(states.map((state) => [state, resolve(state, "--tone")])) };
  }
}

function paintLoad({ pen, lane, view, width, height, colours }) {
  const layers = view.states.filter((state) => lane.load?.[state]);
  const columns = lane.load?.[layers[0]]?.length ?? 0;
  const unit = (height - inset) / lane.tracks;
  for (let column = 0; column < columns; column++) {
    const [left, right] = [column, column + 1].map((edge) => Math.round((edge * width) / columns));
    let floor = height;
    for (const state of layers) {
      const busy = lane.load[state][column];
      const size = Math.min(busy && Math.max(busy * unit, 1), floor);
      floor -= size;
      pen.fillStyle = colours[state];
      pen.fillRect(left, floor, right - left, size);
    }
  }
}

function paintBar({ pen, lane, view, width, height, colours }, bar) {
  const pitch = (height - 2 * inset) / lane.tracks;
  const [y, tall] = [inset + bar.track * pitch, Math.max(pitch - (pitch > 3 ? 1 : 0), view.dense ? 3 : 1)];
  const x = Math.max(fraction(view, bar.start) * width, -10);
  const length = Math.min(fraction(view, bar.start + bar.seconds) * width, width + 10) - x;
  const long = Math.max(length - (length > 2.5 ? 1 : 0), bar.outcome === "succeeded" ? 1 : 3);
  const state = bar[view.colouring];
  pen.fillStyle = colours[bar.straggler && (state === "succeeded" || state === "running") ? "straggler" : state];
  pen.beginPath();
  pen.roundRect(x, y, long, tall, long > 4 ? 1.5 : 0);
  pen.fill();
  pen.fillStyle = pen.strokeStyle = colours.text;
  if (bar.critical && view.marksPath) {
    const thick = Math.max(Math.min(tall / 3, 3), 1.5);
    pen.fillRect(x, y + (tall - thick) / 2, Math.max(long, 2), thick);
  }
  if (bar.copy) {
    pen.lineWidth = 1.5;
    pen.stroke();
  } else if (bar.attempt > 1) {
    // The mark of a later attempt leaves at least half of a short bar in its own colour.
    const corner = Math.min(Math.max(Math.min(tall, 7), 4), Math.max(long, 2));
    pen.fill(new Path2D(`M${x},${y}h${corner}L${x},${y + corner}Z`));
  }
}

customElements.define("lane-plot", LanePlot);
