// How the chart looks: its axes, its lines, and the marks on steps that are incomplete.

import { measured, number, unitOf } from "../format.js";
import { colour } from "../theme.js";

/** @import Plot from "uplot" */
/**
 * @import {
 *   Drawing,
 *   Line
 * } from "./chart.js"
 */

const DAY = 86_400;
/**
 * For ticks at least so many seconds apart: the label, and what it gains when the year or day
 * changes.
 */
const TIME_LABELS = [
  [365 * DAY, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * DAY, "{MMM}", "{MMM} {YYYY}", null, null, null, null, null, 0],
  [DAY, "{WWW} {D} {MMM}", null, null, null, null, null, null, 0],
  [60, "{HH}:{mm}", "{D} {MMM} {HH}:{mm}", null, "{D} {MMM} {HH}:{mm}", null, null, null, 0],
  [0, "{HH}:{mm}:{ss}", null, null, null, null, null, null, 0],
];
const RIGHT_PADDING = 14;
/** Enough for the labels' widest fonts, in pixels. */
const LETTER_WIDTH = 7.5;
const BYTE_TICKS = Array.from({ length: 70 }, (_, power) => 2 ** power);
const WHOLE_TICKS = Array.from({ length: 39 }, (_, power) =>
  [1, 2, 5].map((it) => it * 10 ** power),
).flat();

/**
 * @param {Drawing} drawing
 * @param {(place: number) => boolean} isPartial
 * @returns {Omit<Plot.Options, "width" | "height">}
 */
export function chartOptions({ lines, measure, zone, stepSeconds }, isPartial) {
  const font = `12px ${getComputedStyle(document.body).fontFamily}`;
  const axis = { stroke: colour("muted"), font, ticks: { show: false } };
  const isAlone = lines.filter(({ isPast }) => !isPast).length === 1;
  const ticks = unitOf(measure) === "bytes" ? BYTE_TICKS : measure.type === "BIGINT" && WHOLE_TICKS;
  const [shade, veil] = [faded(colour("muted"), 0.5), faded(colour("surface"), 0.45)];
  return {
    legend: { show: false },
    padding: [10, RIGHT_PADDING, 0, 0],
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1e3), zone),
    cursor: { y: false, points: { size: 7 } },
    scales: {
      x: {
        // uPlot would stretch the axis of a lone step over years.
        range: ({ data: [times] }, low, high) =>
          times.length === 1
            ? [times[0] - 0.9 * stepSeconds, times[0] + 0.9 * stepSeconds]
            : [low, high],
      },
      y: {
        range: (_, low, high) => [
          Math.min(low * 1.06, 0),
          high > 0 || low < 0 ? Math.max(high * 1.06, 0) : 1,
        ],
      },
    },
    axes: [
      {
        ...axis,
        grid: { show: false },
        ticks: { stroke: colour("past"), width: 1, size: 4 },
        gap: 3,
        size: 30,
        space: 96,
        values: TIME_LABELS,
      },
      {
        ...axis,
        ...(ticks && { incrs: ticks }),
        grid: { stroke: colour("grid"), width: 1 },
        space: 40,
        // The least is what half of the first time's label needs.
        size: (_, labels) => 16 + 7 * Math.max(4, ...(labels ?? []).map(({ length }) => length)),
        values: (_, values) => tickLabels(measure, values),
      },
    ],
    series: [{}, ...lines.map((line) => series(line, isAlone))],
    hooks: {
      init: [dropClippedTimes],
      draw: [(plot) => markPartial(plot, isPartial, shade, veil)],
    },
  };
}

/**
 * Leaves out a label that would run off the right edge. uPlot has by now made a function of
 * `TIME_LABELS`.
 * @param {Plot} plot
 */
function dropClippedTimes({ axes: [axis] }) {
  const write = /** @type {Plot.Axis.DynamicValues} */ (axis.values);
  axis.values = (plot, ticks, ...rest) => {
    const edge = plot.valToPos(Number(plot.scales.x.max), "x") + RIGHT_PADDING;
    return write(plot, ticks, ...rest).map((label, place) => {
      const end = plot.valToPos(ticks[place], "x") + (LETTER_WIDTH * String(label).length) / 2;
      return end > edge ? null : label;
    });
  };
}

/**
 * @param {Measure} measure
 * @param {number[]} ticks
 */
function tickLabels(measure, ticks) {
  const unit = unitOf(measure);
  // Such as a heart rate, whose lowest ticks should not read as percentages.
  const isPlain = !unit || (unit === "fraction" && ticks.some((tick) => Math.abs(tick) > 1));
  return ticks.map((tick) => (isPlain ? number(tick, 1e4) : measured(measure, tick, 1e4)));
}

/**
 * @param {Line} line
 * @param {boolean} isAlone
 * @returns {Plot.Series}
 */
function series(line, isAlone) {
  const stroke = colour(line.colour);
  if (line.isPast) return { stroke, width: 1.25, dash: [4, 4], points: { show: false } };
  /** @param {Plot} plot */
  const wash = ({ ctx, bbox }) => {
    const gradient = ctx.createLinearGradient(0, bbox.top, 0, bbox.top + bbox.height);
    gradient.addColorStop(0, faded(stroke, 0.34));
    gradient.addColorStop(1, faded(stroke, 0.03));
    return gradient;
  };
  const points = { show: true, size: 5, fill: stroke, filter: lonePoints };
  return { stroke, width: isAlone ? 2 : 1.5, fill: isAlone ? wash : undefined, points };
}

/**
 * A value between two gaps makes no line, so it gets a dot.
 * @param {Plot} plot
 * @param {number} line
 */
function lonePoints({ data }, line) {
  const values = [...data[line]].map((value) => value ?? null);
  /** @param {number} place */
  const isGap = (place) => (values[place] ?? null) === null;
  return [...values.keys()].filter(
    (place) => !isGap(place) && isGap(place - 1) && isGap(place + 1),
  );
}

/**
 * Fades and hatches the line where it leads to or from an incomplete step, which would otherwise
 * look like a drop.
 * @param {Plot} plot
 * @param {(place: number) => boolean} isPartial
 * @param {string} shade
 * @param {string} veil
 */
function markPartial(plot, isPartial, shade, veil) {
  const {
    ctx,
    bbox,
    data: [seconds],
  } = plot;
  const area = new Path2D();
  for (let place = 1; place < seconds.length; place++) {
    if (!isPartial(place) && !isPartial(place - 1)) continue;
    const [left, right] = [place - 1, place].map((end) => plot.valToPos(seconds[end], "x", true));
    area.rect(left, bbox.top, right - left, bbox.height);
  }
  ctx.save();
  ctx.clip(area);
  Object.assign(ctx, { fillStyle: veil, strokeStyle: shade, lineWidth: uPlot.pxRatio / 2 });
  ctx.fill(area);
  ctx.setLineDash([]);
  ctx.beginPath();
  for (let x = bbox.left; x < bbox.left + bbox.width + bbox.height; x += 6 * uPlot.pxRatio) {
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x - bbox.height, bbox.top + bbox.height);
  }
  ctx.stroke();
  ctx.restore();
}

/**
 * @param {string} rgb
 * @param {number} opacity
 */
function faded(rgb, opacity) {
  return rgb.replace(")", `, ${opacity})`);
}
