// A list of messages, as search and the dead letters show it.

import { h } from "../lib/dom.js";
import { bytes, count, preciseTime } from "../lib/format.js";
import { href } from "../lib/route.js";
import { badge, none } from "./blocks.js";
import { table } from "./table.js";

export function keysOf(message) {
  return [message.keys ?? []].flat().flatMap((keys) => keys.split(" ").filter(Boolean));
}

function preview(message) {
  if (message.bodyError) return badge("bad", "Cannot be expanded");
  if (message.bodyBase64) return badge("plain", "Binary");
  return message.body ? h("code", message.body) : none("Empty");
}

/** `before` and `after` are more columns. */
export function messageTable(messages, { before, after } = {}) {
  const link = ({ offsetId, storeMs }) =>
    h("a", { href: href("message", { id: offsetId }) }, preciseTime(storeMs));
  return table({
    rows: messages,
    key: (message) => message.offsetId,
    columns: [
      before,
      { label: "Stored", kind: "tight", cell: link },
      { label: "Queue", kind: "number", cell: (message) => message.queueId },
      { label: "Offset", kind: "number", cell: (message) => count(message.queueOffset) },
      { label: "Tag", kind: "short", cell: ({ tag }) => (tag ? badge("plain", tag) : none()) },
      { label: "Keys", kind: "short", cell: (message) => keysOf(message).join(" ") || none() },
      { label: "Body", kind: "rest", cell: preview },
      { label: "Size", kind: "number", cell: (message) => bytes(message.bodyBytes) },
      after,
    ],
  });
}
