import { get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { href, remember } from "../lib/route.js";
import { card, emptyState, groupLink, pageHeader, tiles, topicLink } from "../ui/blocks.js";
import { chart } from "../ui/chart.js";
import { segments } from "../ui/controls.js";
import { nameColumn } from "../ui/directory.js";
import { live } from "../ui/live.js";
import { diskPercent, problems } from "../ui/problems.js";
import { bars, figures, minor, table } from "../ui/table.js";

const MINUTES = ["1", "5", "15"]; // The broker keeps no more.
const USUAL_MINUTES = "5";
const MINUTE_MS = 60_000;
const LEADERS = 5;
const WARNED_GROUPS = 3;

const CHARTS = [
  {
    title: "Messages a second",
    format: format.compact,
    least: 5,
    lines: [
      { label: "In", member: "messagesIn", tone: "info" },
      { label: "Out", member: "messagesOut", tone: "teal" },
    ],
  },
  {
    title: "Latency",
    format: format.duration,
    least: 0.1,
    lines: [
      { label: "Send, median", member: "sendP50Ms", tone: "info" },
      { label: "Send, p99", member: "sendP99Ms", tone: "violet" },
      { label: "Flush, median", member: "flushMs", tone: "teal" },
    ],
  },
  {
    title: "Consumer lag",
    format: format.compact,
    least: 5,
    lines: [{ label: "Messages waiting", member: "lag", tone: "violet" }],
  },
  {
    title: "Disk",
    format: format.percent,
    most: 100,
    lines: [
      { label: "Used", member: "diskPercent", tone: "info" },
      { label: "Clean", member: "cleanPercent", tone: "plain", isLimit: true },
      { label: "Force", member: "forcePercent", tone: "warn", isLimit: true },
      { label: "Refuse", member: "refusePercent", tone: "bad", isLimit: true },
    ],
  },
];

function headlines(overview, latest = {}) {
  const { bytes, count, percent, plural, rate } = format;
  const flow = (label, messages, size) => ({
    label,
    value: [rate(messages), h("small", "/s")],
    note: `${bytes(size)}/s`,
  });
  return tiles([
    flow("Messages in", latest.messagesIn, latest.bytesIn),
    flow("Messages out", latest.messagesOut, latest.bytesOut),
    { label: "Lag", value: count(overview.lag), note: `in ${plural(overview.groups, "group")}` },
    {
      label: "Consumers",
      value: count(overview.consumers),
      note: `and ${plural(overview.producers, "producer")}`,
    },
    {
      label: "Stored",
      value: bytes(overview.logBytes),
      note: `in ${plural(overview.topics, "topic")}`,
    },
    {
      label: "Disk used",
      value: percent(diskPercent(overview.disk)),
      note: `${bytes(overview.disk.totalBytes - overview.disk.usedBytes)} free`,
    },
  ]);
}

function leaders(title, route, rows, columns) {
  const aside = h("a", { href: href(route) }, `All ${route}`);
  const content = rows.length
    ? table({ columns, rows, key: (row) => row.name })
    : emptyState(route, `No ${route} yet`);
  return card({ title, aside }, content);
}

function leaderCards([{ topics }, { groups }]) {
  return h(
    "div.pair",
    leaders("Busiest topics", "topics", topics, [
      nameColumn("Topic", topicLink),
      minor(figures("Messages", "messages")),
      bars("In/s", "inRate", topics, { format: format.rate }),
    ]),
    leaders("Groups furthest behind", "groups", groups, [
      nameColumn("Group", groupLink),
      figures("Members", "memberCount"),
      bars("Lag", "lag", groups, { tone: "violet" }),
    ]),
  );
}

/** @param {import("../main.js").Visit} visit */
export function overviewPage({ params, session, signal }) {
  const charts = CHARTS.map((spec) => chart({ ...spec, signal }));
  const about = h("span", session.cluster);
  let minutes = MINUTES.includes(params.minutes) ? params.minutes : USUAL_MINUTES;
  let samples = [];

  // One request at a time, since the broker takes few connections and a browser keeps each open.
  async function load() {
    const overview = await get("overview", {}, signal);
    const replication = await get("replicas", {}, signal);
    const { groups } = await get("groups", { order: "warnings", limit: WARNED_GROUPS }, signal);
    const history = await get("history", { since: samples.at(-1)?.timeMs }, signal);
    samples = extended(samples, history.samples);
    return { overview, replication, groups };
  }

  function render({ overview, replication, groups }) {
    const oldest = overview.oldestMs && `oldest message from ${format.time(overview.oldestMs)}`;
    const parts = [session.brokerName, format.role(overview.role), overview.address, oldest];
    patch(about, parts.filter(Boolean).join(" · "));

    const toMs = samples.at(-1)?.timeMs ?? Date.now();
    // A broker that has just started fills the charts with what it has.
    const knownMs = Math.max(MINUTE_MS, toMs - (samples[0]?.timeMs ?? toMs));
    const fromMs = toMs - Math.min(minutes * MINUTE_MS, knownMs);
    // An empty sample carries the watermarks to the left edge.
    const shown = [
      { timeMs: fromMs - 1 },
      ...samples.filter((sample) => sample.timeMs >= fromMs),
    ].map((sample) => ({ ...overview.disk, ...sample }));
    for (const each of charts) each.draw(shown, fromMs, toMs);

    return [
      h("div.problems", problems(overview, replication, groups)),
      headlines(overview, samples.at(-1)),
    ];
  }

  const status = live({ signal, load, render });
  const lists = live({
    signal,
    load: async () => [
      await get("topics", { order: "inRate", limit: LEADERS }, signal),
      await get("groups", { order: "lag", limit: LEADERS }, signal),
    ],
    render: leaderCards,
  });
  const range = segments({
    name: "minutes",
    label: "Time that the charts cover",
    options: MINUTES.map((value) => [value, `${value} min`]),
    chosen: minutes,
    onchange: (value) => {
      minutes = value;
      remember({ minutes });
      status.redraw();
    },
  });
  return [
    pageHeader({ title: "Overview", about, actions: range }),
    status.element,
    h(
      "div.pair",
      charts.map((each) => each.element),
    ),
    lists.element,
  ];
}

/** Adds the new samples and drops the old. An empty one breaks the lines where some are missing. */
function extended(samples, fresh) {
  const [before, last] = samples.slice(-2);
  const isGap = last && fresh[0]?.timeMs - last.timeMs > 3 * (last.timeMs - before.timeMs);
  const all = [...samples, ...(isGap ? [{ timeMs: last.timeMs + 1 }] : []), ...fresh];
  return all.filter((sample) => sample.timeMs >= all.at(-1).timeMs - MINUTES.at(-1) * MINUTE_MS);
}
