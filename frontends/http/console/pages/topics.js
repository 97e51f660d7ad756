import { rate } from "../lib/format.js";
import { badge, none, pageHeader, topicLink } from "../ui/blocks.js";
import { directory, nameColumn } from "../ui/directory.js";
import { bars, figures, minor } from "../ui/table.js";

export function access({ readable, writable }) {
  if (readable && writable) return none("Read and write");
  if (readable || writable) return badge("warn", readable ? "Read only" : "Write only");
  return badge("bad", "Closed");
}

export function queueCounts({ readQueues, writeQueues }) {
  return readQueues === writeQueues ? readQueues : `${readQueues} read, ${writeQueues} write`;
}

/** @param {import("../main.js").Visit} visit */
export function topicsPage(visit) {
  const columns = (rows) => [
    nameColumn("Topic", topicLink),
    minor({ label: "Access", kind: "tight", cell: access }),
    minor({ label: "Queues", kind: "number", cell: queueCounts }),
    figures("In/s", "inRate", rate),
    minor(figures("Out/s", "outRate", rate)),
    bars("Messages", "messages", rows),
  ];
  const whenEmpty = "Create one with “ramjet topic create”, or send to it.";
  return [
    pageHeader({ title: "Topics", about: "What this broker holds, and how fast it moves." }),
    directory(visit, { noun: "topic", columns, whenEmpty }),
  ];
}
