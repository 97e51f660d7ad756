// Line icons, each one path on a grid of 24.

import { h } from "../lib/dom.js";

const RING = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";

const PATHS = {
  overview: "M3 13h4l3-8 4 14 3-6h4",
  topics: "M12 3l9 4.5-9 4.5-9-4.5zM3 12l9 4.5 9-4.5M3 16.5l9 4.5 9-4.5",
  groups:
    "M5.5 8a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0M2.5 20a6.5 5.5 0 0 1 13 0M16 4.8a3.4 3.4 0 0 1 0 6.4M18.5 15a6 5.5 0 0 1 3 5",
  messages:
    "M5 5h14a2 2 0 0 1 2 2v10a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2M3.5 8l8.5 5.5 8.5-5.5",
  "dead-letters": "M3 14h5l1.5 3h5l1.5-3h5v6H3zM3 14l2-6M21 14l-2-6M9.5 5l5 5M14.5 5l-5 5",
  send: "M21 3L3 10.5l7.5 3 3 7.5zM21 3L10.5 13.5",
  replicas: "M4 4h16v6.5H4zM4 13.5h16V20H4zM7.5 7.25h.1M7.5 16.75h.1",
  search: "M4 10.5a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0M15.5 15.5L20 20",
  good: `${RING}M8 12.5l2.7 2.7L16 9.5`,
  info: `${RING}M12 11v5.5M12 7.7v.1`,
  warn: "M12 3.5l9.5 16.5h-19zM12 10v4.5M12 17.2v.1",
  bad: `${RING}M12 7.5V13M12 16.3v.1`,
  clock: `${RING}M12 7v5l3.5 2`,
  lock: "M5 11h14v10H5zM8 11V7.5a4 4 0 0 1 8 0V11M12 15v2",
  theme: `${RING}M12 3v18M12 8l4-4M12 13l7-7M12 18l8.5-8.5`,
  "sign-out": "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  check: "M5 12.5l4.5 4.5L19 7.5",
  download: "M12 4v11M7.5 10.5L12 15l4.5-4.5M5 20h14",
  rewind: "M4 5v5h5M4.5 10a8 8 0 1 1 .3 5",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  down: "M12 5v14M7 14l5 5 5-5",
};

export function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 24 24", "aria-hidden": "true" },
    h("path", { d: PATHS[name] }),
  );
}
