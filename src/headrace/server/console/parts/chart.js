// Recent runs as bars, the newest on the right.

import { h, svg } from "../dom.js";
import { RUNS } from "../pulse.js";
import { counted, duration, stamp, tally } from "../words.js";

const SERIES = ["added", "updated", "deleted", "held", "failed"];
const STUB = 3; // pixels, so that a run which changed nothing still shows

const size = (run) => SERIES.reduce((sum, name) => sum + run[name], 0);

export const outcome = (run) => tally(run, SERIES) || (run.ok ? "No changes" : "Nothing done");

export const largest = (runs) => Math.max(0, ...runs.map(size));

export function chart(runs, height) {
  const troubled = runs.filter((run) => !run.ok).length;
  const label = `${counted(runs.length, "recent run")}, of which ${troubled} ended out of step`;
  // By square root, or a first sync would flatten all that follow it.
  const tall = (run) => 2 * STUB + (height - 2 * STUB) * Math.sqrt(size(run) / largest(runs));
  const bars = Array.from({ length: RUNS }, (_, age) => {
    const run = runs[age];
    const place = { x: `${((RUNS - 1 - age + 0.14) * 100) / RUNS}%`, width: `${72 / RUNS}%` };
    const block = (style, top, length) =>
      svg("rect", { class: style, ...place, y: top, height: length, rx: 1.5 });
    if (!run) return svg("g", block("unused", height - STUB, STUB));
    let top = height;
    const blocks = size(run)
      ? SERIES.filter((name) => run[name]).map((name) => {
          const length = (tall(run) * run[name]) / size(run);
          return block(name, Math.min((top -= length), height - STUB), Math.max(length, STUB));
        })
      : block(run.ok ? "unchanged" : "failed", height - STUB, STUB);
    const tip = [
      `${stamp(run.started)}, ${duration(run.seconds)}`,
      outcome(run),
      ...run.problems,
    ].join("\n");
    return svg("g", svg("title", tip), block("reach", 0, height), blocks);
  });
  return svg("svg", { class: "chart", height, role: "img", "aria-label": label }, bars);
}

export function legend() {
  return h(
    "ul.legend",
    [...SERIES, "unchanged"].map((name) => h(`li.${name}`, name)),
  );
}
