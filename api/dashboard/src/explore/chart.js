// Draws lines over time with uPlot, and reads them out under the pointer or the arrow keys.

import { go, link } from "../address.js";
import { h, update } from "../dom.js";
import { measured } from "../format.js";
import { THEME_CHANGED } from "../theme.js";
import { chartOptions } from "./chart-options.js";
import { stepText } from "./dates.js";

/** @typedef {{ label: string; colour: string; isPast?: boolean; values: unknown[] }} Line */

/**
 * @typedef {object} Drawing
 * @property {string[]} times the start of each step
 * @property {string | null} end of the last step
 * @property {Set<string>} partial
 * @property {Line[]} lines
 * @property {Measure} measure
 * @property {import("./period.js").Period} period
 */

export class Chart {
  #readout = h("div", { class: "readout", role: "status", hidden: true });
  element = h(
    "div",
    {
      class: "chart",
      tabindex: 0,
      role: "group",
      "aria-label": "Chart. The arrow keys read its steps.",
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.#walk(event),
      onblur: () => this.#plot?.setCursor({ left: -10, top: -10 }),
    },
    this.#readout,
  );

  /** @type {import("uplot") | undefined} */
  #plot;
  /** @type {Drawing | undefined} */
  #drawing;
  /** What the plot's options were made from. While it stays the same, only the data is replaced. */
  #shape = "";

  constructor() {
    new ResizeObserver(() => this.#plot?.setSize(this.#size())).observe(this.element);
    addEventListener(THEME_CHANGED, () => {
      this.#shape = "";
      if (this.#drawing) this.draw(this.#drawing);
    });
  }

  /** @param {Drawing} drawing */
  draw(drawing) {
    this.#drawing = drawing;
    const { times, lines, measure, period } = drawing;
    /** @type {import("uplot").AlignedData} */
    const data = [
      times.map((time) => Date.parse(time) / 1e3),
      ...lines.map(({ values }) =>
        values.map((value) => ((value ?? null) === null ? null : Number(value))),
      ),
    ];
    const shape = JSON.stringify([
      measure,
      period.tz,
      period.step,
      lines.map(({ colour }) => colour),
    ]);
    if (this.#plot && shape === this.#shape) return this.#plot.setData(data);
    this.#shape = shape;
    this.#plot?.destroy();
    this.#readout.hidden = true;
    const options = chartOptions(drawing, (place) => this.#isPartial(place));
    const hooks = {
      ...options.hooks,
      setCursor: [() => this.#readOut()],
      setSelect: [() => this.#zoom()],
    };
    this.#plot = new uPlot({ ...options, ...this.#size(), hooks }, data, this.element);
  }

  #size() {
    return {
      width: Math.max(this.element.clientWidth, 100),
      height: Math.max(this.element.clientHeight, 100),
    };
  }

  /** @param {number} place */
  #isPartial(place) {
    return this.#drawing?.partial.has(this.#drawing.times[place]) ?? false;
  }

  #readOut() {
    if (!this.#plot || !this.#drawing) return;
    const { times, lines, measure, period } = this.#drawing;
    const { left = -1 } = this.#plot.cursor;
    const place = this.#plot.cursor.idx ?? -1;
    this.#readout.hidden = left < 0 || !times[place];
    if (this.#readout.hidden) return;
    update(
      this.#readout,
      h(
        "p",
        {},
        stepText(times[place], period.step.seconds),
        this.#isPartial(place) && " · incomplete",
      ),
      lines.map(({ label, colour, values }) =>
        h(
          "div",
          { style: `--colour: var(--${colour})` },
          h("bdi", {}, label),
          h("b", {}, measured(measure, values[place], 1e15)),
        ),
      ),
    );
    const x = left + this.#plot.over.offsetLeft;
    const isLeftOfCursor = x > this.element.clientWidth / 2;
    this.#readout.style.left = `${Math.max(isLeftOfCursor ? x - this.#readout.offsetWidth - 14 : x + 14, 0)}px`;
  }

  /** @param {KeyboardEvent} event */
  #walk(event) {
    if (!this.#plot) return;
    const seconds = this.#plot.data[0];
    const [place, last] = [this.#plot.cursor.idx ?? seconds.length, seconds.length - 1];
    const wanted = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: last }[event.key];
    if (wanted === undefined) return;
    event.preventDefault();
    const left = this.#plot.valToPos(seconds[Math.min(Math.max(wanted, 0), last)], "x");
    this.#plot.setCursor({ left, top: 0 });
  }

  /** Narrows the range to the steps that were dragged over. */
  #zoom() {
    if (!this.#plot?.select.width || !this.#drawing) return;
    const { left, width } = this.#plot.select;
    const [first, last] = [this.#plot.posToIdx(left), this.#plot.posToIdx(left + width)];
    this.#plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    const { times, end } = this.#drawing;
    go(link({ from: times[first], to: times[last + 1] ?? end, range: null, step: null }));
  }
}
