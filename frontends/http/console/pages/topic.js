import { get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { count, plural, rate } from "../lib/format.js";
import { href } from "../lib/route.js";
import { card, emptyState, groupLink, pageHeader, tiles } from "../ui/blocks.js";
import { linkButton } from "../ui/controls.js";
import { nameColumn } from "../ui/directory.js";
import { live } from "../ui/live.js";
import { ages, bars, figures, minor, table } from "../ui/table.js";
import { access, queueCounts } from "./topics.js";

const QUEUES_SHOWN = 500;

function queuesCard(queues) {
  const isCut = queues.length > QUEUES_SHOWN;
  const rows = isCut
    ? queues.toSorted((a, b) => b.messages - a.messages).slice(0, QUEUES_SHOWN)
    : queues;
  const columns = [
    { label: "Queue", cell: (queue) => queue.queueId },
    minor(figures("First offset", "minOffset")),
    minor(figures("Next offset", "maxOffset")),
    ages("Last message", "lastMs"),
    bars("Messages", "messages", rows),
  ];
  return card(
    { title: "Queues" },
    table({ columns, rows, key: (queue) => queue.queueId }),
    isCut && h("footer", `The ${QUEUES_SHOWN} fullest, of ${plural(queues.length, "queue")}`),
  );
}

function groupsCard(groups) {
  const columns = [nameColumn("Group", groupLink), bars("Lag", "lag", groups, { tone: "violet" })];
  const content = groups.length
    ? table({ columns, rows: groups, key: (group) => group.name })
    : emptyState("groups", "No group reads this topic");
  return card({ title: "Consumer groups" }, content);
}

function render(topic) {
  return [
    tiles([
      { label: "Messages", value: count(topic.messages), note: "held now" },
      { label: "In", value: rate(topic.inRate), note: "messages a second" },
      { label: "Out", value: rate(topic.outRate), note: "messages a second" },
      { label: "Queues", value: queueCounts(topic), note: access(topic) },
    ]),
    h("div.pair.uneven", queuesCard(topic.queues), groupsCard(topic.groups)),
  ];
}

/** @param {import("../main.js").Visit} visit */
export function topicPage({ params: { name }, signal }) {
  const actions = h("div.actions");

  async function load() {
    const topic = await get("topic", { name }, signal);
    patch(
      actions,
      linkButton("Browse messages", href("messages", { topic: name }), "search"),
      topic.writable && linkButton("Send a message", href("send", { topic: name }), "send"),
    );
    return topic;
  }

  return [
    pageHeader({ title: name, parent: ["Topics", href("topics")], actions }),
    live({ signal, load, render }).element,
  ];
}
