// Draws lines over time with uPlot, and reads them out under the pointer or the arrow keys. A
// click, a tap or Enter holds the readout at a step, and offers what can be done there.

import { h, update } from "../dom.js";
import { measured } from "../format.js";
import { THEME_CHANGED } from "../theme.js";
import { chartOptions } from "./chart-options.js";

/** @typedef {{ label: string; colour: string; isPast?: boolean; values: unknown[] }} Line */

/**
 * @typedef {object} Drawing Steps are known by their places in `times`.
 * @property {number[]} times the start of each step, in milliseconds
 * @property {(place: number) => string} describe
 * @property {Line[]} lines
 * @property {Measure} measure
 * @property {string} zone
 * @property {number} stepSeconds
 * @property {(place: number) => boolean} [isPartial]
 * @property {(first: number, last: number) => void} [zoom] to the steps that were dragged over
 * @property {{ text: string; act: (place: number) => void }[]} [actions] for a step that is held
 */

/** A pointer that moves further, in pixels, is dragging. */
const MAX_CLICK_DISTANCE = 8;
const NO_SELECTION = { left: 0, top: 0, width: 0, height: 0 };
const NO_CURSOR = { left: -10, top: -10 };

/** @param {Line} line */
export function legendItem({ label, colour, isPast }) {
  const attributes = { class: isPast && "past", style: `--colour: var(--${colour})` };
  return h("li", attributes, h("bdi", {}, label));
}

export class Chart {
  #readout = h("div", { class: "readout", role: "status", hidden: true });
  element = h(
    "div",
    {
      class: "chart",
      tabindex: 0,
      role: "group",
      "aria-label": "Chart. The arrow keys read its steps, and Enter holds one.",
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.#press(event),
    },
    this.#readout,
  );

  /** @type {import("uplot") | undefined} */
  #plot;
  /** @type {Drawing | undefined} */
  #drawing;
  /** What the plot's options were made from. While it stays the same, only the data is replaced. */
  #shape = "";
  /** The start of the step that is held. @type {number | undefined} */
  #held;

  constructor() {
    new ResizeObserver(() => this.#plot?.setSize(this.#size())).observe(this.element);
    addEventListener(THEME_CHANGED, () => {
      this.#shape = "";
      if (this.#drawing) this.draw(this.#drawing);
    });
    this.element.addEventListener("focusout", ({ relatedTarget }) => {
      if (!this.element.contains(/** @type {Node | null} */ (relatedTarget))) this.#release();
    });
  }

  /** @param {Drawing} drawing */
  draw(drawing) {
    this.#drawing = drawing;
    const { times, lines, measure, zone, stepSeconds } = drawing;
    /** @type {import("uplot").AlignedData} */
    const data = [
      times.map((time) => time / 1e3),
      ...lines.map(({ values }) =>
        values.map((value) => ((value ?? null) === null ? null : Number(value))),
      ),
    ];
    if (this.#held !== undefined && !times.includes(this.#held)) this.#held = undefined;
    const shape = JSON.stringify([measure, zone, stepSeconds, lines.map(({ colour }) => colour)]);
    if (this.#plot && shape === this.#shape) return this.#plot.setData(data);
    this.#shape = shape;
    this.#plot?.destroy();
    this.#held = undefined;
    this.#readout.hidden = true;
    const options = chartOptions(drawing, (place) => this.#isPartial(place));
    /** @type {import("uplot").Cursor} */
    const cursor = {
      ...options.cursor,
      // uPlot drags only with a mouse, so `#follow` does it for every kind of pointer.
      bind: { mousedown: () => null, dblclick: () => null },
      move: (plot, left, top) =>
        this.#held === undefined ? [left, top] : [plot.valToPos(this.#held / 1e3, "x"), 0],
    };
    const hooks = { ...options.hooks, setCursor: [() => this.#readOut()] };
    const plot = new uPlot({ ...options, ...this.#size(), cursor, hooks }, data, this.element);
    plot.over.onpointerdown = (event) => event.button === 0 && this.#follow(plot, event);
    this.#plot = plot;
  }

  #size() {
    return {
      width: Math.max(this.element.clientWidth, 100),
      height: Math.max(this.element.clientHeight, 100),
    };
  }

  /** @param {number} place */
  #isPartial(place) {
    return this.#drawing?.isPartial?.(place) ?? false;
  }

  #readOut() {
    if (!this.#plot || !this.#drawing) return;
    const { times, describe, lines, measure, actions = [] } = this.#drawing;
    const { left = -1 } = this.#plot.cursor;
    const place = this.#plot.cursor.idx ?? -1;
    this.#readout.hidden = left < 0 || times[place] === undefined;
    if (this.#readout.hidden) return;
    const buttons = actions.map(({ text, act }) => {
      const onclick = () => {
        this.element.focus();
        this.#release();
        act(place);
      };
      return h("button", { onclick }, text);
    });
    update(
      this.#readout,
      h("p", {}, describe(place), this.#isPartial(place) && " · incomplete"),
      lines.map(({ label, colour, values }) =>
        h(
          "div",
          { style: `--colour: var(--${colour})` },
          h("bdi", {}, label),
          h("b", {}, measured(measure, values[place], 1e15)),
        ),
      ),
      buttons.length > 0 && h("footer", {}, this.#held === undefined ? "Click for more" : buttons),
    );
    const [x, width] = [left + this.#plot.over.offsetLeft, this.#readout.offsetWidth];
    const wanted = x > this.element.clientWidth / 2 ? x - width - 14 : x + 14;
    this.#readout.style.left = `${Math.max(Math.min(wanted, this.element.clientWidth - width), 0)}px`;
  }

  /** @param {number} place */
  #point(place) {
    this.#plot?.setCursor({ left: this.#plot.valToPos(this.#plot.data[0][place], "x"), top: 0 });
  }

  /** @param {number} place */
  #hold(place) {
    this.#held = this.#drawing?.times[place];
    this.#point(place);
  }

  #release() {
    this.#held = undefined;
    this.#plot?.setCursor(NO_CURSOR);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (!this.#plot) return;
    const last = this.#plot.data[0].length - 1;
    const place = this.#plot.cursor.idx ?? last + 1;
    const wanted = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: last }[event.key];
    if (event.key === "Enter" && event.target === this.element) {
      this.#hold(Math.min(place, last));
      this.#readout.querySelector("button")?.focus();
    } else if (event.key === "Escape" || wanted !== undefined) {
      this.element.focus();
      this.#release();
      if (wanted !== undefined) this.#point(Math.min(Math.max(wanted, 0), last));
    } else {
      return;
    }
    event.preventDefault();
  }

  /**
   * From a press until its release: a drag zooms, and a click holds a step.
   * @param {import("uplot")} plot
   * @param {PointerEvent} press
   */
  #follow(plot, press) {
    const { over } = plot;
    const box = over.getBoundingClientRect();
    /** @param {PointerEvent} event */
    const xOf = ({ clientX }) => Math.min(Math.max(clientX - box.left, 0), box.width);
    /** @param {PointerEvent} event */
    const selection = (event) => {
      const [left, width] = [Math.min(xOf(press), xOf(event)), Math.abs(xOf(event) - xOf(press))];
      const isDrag = width > MAX_CLICK_DISTANCE && this.#drawing?.zoom;
      return isDrag ? { left, width, top: 0, height: box.height } : NO_SELECTION;
    };
    const end = () => {
      over.onpointermove = over.onpointerup = over.onpointercancel = null;
      plot.setSelect(NO_SELECTION, false);
    };
    this.#held = undefined;
    over.setPointerCapture(press.pointerId);
    over.onpointermove = (event) => plot.setSelect(selection(event), false);
    over.onpointercancel = end;
    over.onpointerup = (event) => {
      end();
      const { left, width } = selection(event);
      if (width) this.#drawing?.zoom?.(plot.posToIdx(left), plot.posToIdx(left + width));
      else this.#hold(plot.posToIdx(xOf(event)));
    };
  }
}
