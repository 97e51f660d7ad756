import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, count, preciseTime } from "../lib/format.js";
import { href } from "../lib/route.js";
import {
  badge,
  card,
  emptyState,
  errorState,
  facts,
  groupLink,
  loadingState,
  pageHeader,
  topicLink,
} from "../ui/blocks.js";
import { bodyCard } from "../ui/body.js";
import { copyButton } from "../ui/controls.js";
import { live } from "../ui/live.js";
import { keysOf } from "../ui/message-table.js";
import { traceCard } from "../ui/trace.js";

const INTERVAL_MS = 5000;
const AMONG_DETAILS = ["KEYS", "TAGS", "UNIQ_KEY"];

function identifier(label, id) {
  return [label, id && h("span.copyable", h("code", id), copyButton(`Copy the ${label}`, id))];
}

function detailsCard(message) {
  const { topic } = message;
  const keys = keysOf(message).map((key) =>
    h("a.key", { href: href("messages", { topic, key }) }, key),
  );
  return card(
    { title: "Details" },
    facts([
      ["Topic", topicLink(topic)],
      ["Position", `Queue ${message.queueId}, offset ${count(message.queueOffset)}`],
      ["Tag", message.tag],
      ["Keys", keys.length > 0 && keys],
      identifier("Message id", message.id),
      identifier("Offset id", message.offsetId),
      ["Sent", preciseTime(message.bornMs)],
      ["Sent from", message.bornHost],
      ["Stored", preciseTime(message.storeMs)],
      ["Body, as stored", bytes(message.storedBytes)],
      ["Retries", message.retries > 0 && message.retries],
      ["Dead letter", message.resent != null && (message.resent ? "Resent" : "Waiting")],
    ]),
  );
}

function propertiesCard({ properties = {} }) {
  const pairs = Object.entries(properties)
    .filter(([name]) => !AMONG_DETAILS.includes(name))
    .map(([name, value]) => [h("code", name), h("code", value)]);
  return pairs.length > 0 && card({ title: "Properties" }, facts(pairs));
}

function consumersCard({ consumers = [] }) {
  const pairs = consumers.map(({ group, consumed }) =>
    h("li", groupLink(group), consumed ? badge("good", "Consumed") : badge("plain", "Not yet")),
  );
  const content = pairs.length
    ? h("ul.rows", pairs)
    : emptyState("groups", "No group reads this topic");
  return card({ title: "Consumer groups", aside: "by their offsets" }, content);
}

/** @param {import("../main.js").Visit} visit */
export function messagePage({ params: { id: offsetId }, signal }) {
  const content = h("div", loadingState());
  const load = (route) => get(route, { offsetId }, signal);
  const watch = (route, render) =>
    live({ signal, load: () => load(route), render, intervalMs: INTERVAL_MS }).element;

  // The message itself never changes; only what became of it is asked for again.
  function show(message) {
    const left = h("div.stack", bodyCard(message), watch("trace", traceCard));
    const right = h(
      "div.stack",
      detailsCard(message),
      watch("message", consumersCard),
      propertiesCard(message),
    );
    fill(content, h("div.pair.uneven", left, right));
  }

  load("message").then(show, (error) => fill(content, errorState(error)));
  return [pageHeader({ title: "Message", parent: ["Messages", href("messages")] }), content];
}
