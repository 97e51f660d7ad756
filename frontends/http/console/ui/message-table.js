// A list of messages, as search and the dead letters show it.

import { h } from "../lib/dom.js";
import { bytes, preciseTime } from "../lib/format.js";
import { href } from "../lib/route.js";
import { badge, none } from "./blocks.js";
import { figures, minor, table } from "./table.js";

export function keysOf(message) {
  return message.keys?.split(" ").filter(Boolean) ?? [];
}

function preview(message) {
  if (message.bodyError) return badge("bad", "Cannot be expanded");
  if (message.bodyBase64) return badge("plain", "Binary");
  return message.body ? h("code", message.body) : none("Empty");
}

/** A list does not expand a long body to its end, so its size is known only as stored. */
function size({ bodyBytes, storedBytes, compression }) {
  return bodyBytes == null ? [none(`${compression} `), bytes(storedBytes)] : bytes(bodyBytes);
}

function storedLink({ offsetId, storeMs }) {
  const [day, clock] = preciseTime(storeMs).split(" ");
  return h("a", { href: href("message", { id: offsetId }) }, h("span.day", `${day} `), clock);
}

const POSITION = [figures("Queue", "queueId"), figures("Offset", "queueOffset")];

/** `before` and `after` are more columns, and `place` those that say where a message is from. */
export function messageTable(messages, { before, place = POSITION, after } = {}) {
  const tag = (message) => (message.tag ? badge("plain", message.tag) : none());
  const keys = (message) => keysOf(message).join(" ") || none();
  return table({
    rows: messages,
    key: (message) => message.offsetId,
    columns: [
      before,
      { label: "Stored", kind: "tight", cell: storedLink },
      ...place.map(minor),
      minor({ label: "Tag", kind: "short", cell: tag }),
      minor({ label: "Keys", kind: "short", cell: keys }),
      { label: "Body", kind: "rest", cell: preview },
      minor({ label: "Size", kind: "number", cell: size }),
      after,
    ],
  });
}
