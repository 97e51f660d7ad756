// A message's trace, as a timeline.

import { h } from "../lib/dom.js";
import { duration, preciseTime } from "../lib/format.js";
import { badge, card, emptyState } from "./blocks.js";

/** What each type of event is called when it went well, and when not. */
const TITLES = {
  Pub: ["Sent", "Send failed"],
  SubBefore: ["Delivered", "Delivered"],
  SubAfter: ["Consumed", "Consuming failed"],
  EndTransaction: ["Transaction ended", "Transaction ended"],
  Recall: ["Recalled", "Recall failed"],
};

function step(event, startMs) {
  const failed = event.success === false;
  const tone = failed ? "bad" : event.type === "SubAfter" ? "good" : "info";
  const details = [
    event.client,
    event.costMs != null && `took ${duration(event.costMs)}`,
    event.detail,
  ].filter(Boolean);
  return h(
    `li.${tone}`,
    h(
      "div",
      h("strong", TITLES[event.type]?.[Number(failed)] ?? event.type),
      event.group && badge("plain", event.group),
      event.retries > 0 && badge("warn", `retry ${event.retries}`),
      h(
        "p.muted",
        details.map((detail) => h("bdi", detail)),
      ),
    ),
    h(
      "div.when.muted",
      h("div", preciseTime(event.timeMs)),
      event.timeMs > startMs && `+${duration(event.timeMs - startMs)}`,
    ),
  );
}

export function traceCard({ enabled, events = [] }) {
  if (events.length) {
    const steps = events.map((event) => step(event, events[0].timeMs));
    return card({ title: "Trace" }, h("ol.timeline", steps));
  }
  const [title, text] = enabled
    ? ["No trace of this message", "Clients that have tracing on report a few seconds late."]
    : ["This broker keeps no traces", "Set traceTopicEnable=true, and turn tracing on in clients."];
  return card({ title: "Trace" }, emptyState("clock", title, text));
}
