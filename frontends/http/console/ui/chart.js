// A chart of the broker's history. Its colours are read from the style sheets at each drawing.

import { h, patch } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { onThemeChange } from "../lib/theme.js";
import uPlot from "../uplot/uPlot.esm.js";
import { card } from "./blocks.js";

const HEIGHT = 180;
const TICK_SECONDS = [10, 15, 30, 60, 120, 300, 600, 900, 1800];

/**
 * @typedef {object} Line
 * @property {string} label
 * @property {string} member Of a sample.
 * @property {string} tone A class that gives it its colour.
 * @property {boolean} [isLimit] Drawn dashed.
 */

function drawnLine({ member, isLimit }, swatch, isFilled) {
  const colour = () => getComputedStyle(swatch).color;
  const tint = () => colour().replace("rgb(", "rgba(").replace(")", ", 0.1)");
  // A value between two gaps has no line to be seen by.
  const alone = (plot, index) =>
    plot.data[index].flatMap((value, at, all) =>
      value != null && all[at - 1] == null && all[at + 1] == null ? [at] : [],
    );
  return {
    label: member,
    stroke: colour,
    fill: isFilled ? tint : undefined,
    width: isLimit ? 1 : 1.5,
    dash: isLimit ? [5, 5] : undefined,
    points: { show: false, filter: alone, size: 4, fill: colour },
  };
}

/**
 * @param {{title: string, lines: Line[], format: (value: number) => string, least: number,
 *   most?: number, signal: AbortSignal}} spec The scale reaches at least `least`, or else `most`.
 */
export function chart({ title, lines, format, least, most, signal }) {
  const canvas = h("div.chart", { role: "img", "aria-label": `Chart: ${title}` });
  const moment = h("span");
  const entries = lines.map(({ label, tone, isLimit }) => {
    const swatch = h(`span.swatch.${tone}`, { class: isLimit && "limit" });
    const value = h("strong");
    return { swatch, value, element: h("li", swatch, label, value) };
  });
  const legend = h(
    "ul.legend",
    entries.map((entry) => entry.element),
  );
  let span = [0, 1];

  function showValues({ cursor, data }) {
    const at = cursor.idx ?? data[0].length - 1;
    patch(moment, cursor.idx != null && data[0][at] && time(data[0][at] * 1000));
    entries.forEach(({ value }, line) => {
      patch(value, format(data[line + 1][at]));
    });
  }

  const axis = {
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    stroke: () => getComputedStyle(canvas).color,
    grid: { stroke: () => getComputedStyle(canvas).borderColor, width: 1 },
    ticks: { show: false },
  };
  const clock = (_plot, ticks, _axis, _space, step) =>
    ticks.map((seconds) => time(seconds * 1000).slice(11, step < 60 ? 19 : 16));
  const plot = new uPlot(
    {
      width: 0,
      height: HEIGHT,
      padding: [10, 28, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, sync: { key: "history" }, points: { size: 6 } },
      scales: {
        x: { range: () => span },
        y: { range: (_plot, _low, high) => [0, most ?? Math.max(least, (high ?? 0) * 1.15)] },
      },
      axes: [
        { ...axis, grid: { show: false }, size: 28, space: 70, incrs: TICK_SECONDS, values: clock },
        { ...axis, size: 64, space: 32, values: (_plot, ticks) => ticks.map(format) },
      ],
      series: [{}, ...lines.map((line, at) => drawnLine(line, entries[at].swatch, at === 0))],
      hooks: { setCursor: [showValues], setData: [showValues] },
    },
    [[], ...lines.map(() => [])],
    canvas,
  );

  const sizer = new ResizeObserver(() =>
    plot.setSize({ width: canvas.clientWidth, height: HEIGHT }),
  );
  sizer.observe(canvas);
  onThemeChange(() => plot.redraw(false, true), signal);
  signal.addEventListener("abort", () => {
    sizer.disconnect();
    plot.destroy();
  });

  return {
    element: card({ title, aside: moment }, legend, canvas),

    /** Draws `samples` over the times from `fromMs` to `toMs`. */
    draw(samples, fromMs, toMs) {
      span = [fromMs / 1000, toMs / 1000];
      const columns = lines.map(({ member }) => samples.map((sample) => sample[member] ?? null));
      plot.setData([samples.map((sample) => sample.timeMs / 1000), ...columns]);
    },
  };
}
