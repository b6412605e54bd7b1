// Line icons, each one path on a grid of 20.

import { svg } from "../dom.js";

const RING = "M10 2.5a7.5 7.5 0 1 0 0 15a7.5 7.5 0 1 0 0-15";

const PATHS = {
  good: `${RING}M6.8 10.3l2.2 2.2l4.2-4.7`,
  bad: `${RING}M10 6.3v4.4M10 13.6v.1`,
  warn: "M10 3l7.7 13.5H2.3zM10 8.3v3.4M10 14v.1",
  plain: `${RING}M7 10h6`,
  live: "M17.5 10A7.5 7.5 0 1 1 10 2.5",
  run: "M6.5 4.5v11l9-5.5z",
  pause: "M7 5v10M13 5v10",
  retry: "M16 10a6 6 0 1 1-2-4.5L16 7.5M16 3.5v4h-4",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 1 0 0-11M13 13l4 4",
  document: "M5 2.5h6.5L15 6v11.5H5zM8 10h4M8 13h4",
  person: "M10 3.5a3 3 0 1 0 0 6a3 3 0 1 0 0-6M4 16.5c1-5 11-5 12 0",
  close: "M6 6l8 8M14 6l-8 8",
  theme: `${RING}v15M10 6h3.5M10 10h5M10 14h3.5`,
  leave: "M8 3.5H4v13h4M8.5 10H17M14 7l3 3l-3 3",
  source: "M2.5 4.5h5l2 2h8v9h-15z",
  step: "M3 6.5h8M15 6.5h2M3 13.5h2M9 13.5h8M11 4.5h4v4h-4zM5 11.5h4v4H5z",
  output: "M4 5c0-3 12-3 12 0s-12 3-12 0v10c0 3 12 3 12 0V5M4 10c0 3 12 3 12 0",
};

export function icon(name) {
  return svg(
    "svg",
    { class: `icon icon-${name}`, viewBox: "0 0 20 20", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
}
