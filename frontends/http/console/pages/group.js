import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, count, DASH, plural, sentence, time } from "../lib/format.js";
import { href } from "../lib/route.js";
import { badge, card, emptyState, notice, pageHeader, tiles, topicLink } from "../ui/blocks.js";
import { button } from "../ui/controls.js";
import { live } from "../ui/live.js";
import { openReset } from "../ui/reset.js";
import { bars, figures, table } from "../ui/table.js";
import { lettersLink } from "./groups.js";

const QUEUES_SHOWN = 500;

const isRetryTopic = (topic) => topic.startsWith("%RETRY%");

function subscriptions(member) {
  return member.subscriptions.map(({ topic, type, expression }) =>
    h(
      "div.subscription",
      topicLink(topic),
      type === "SQL92" && badge("info", "SQL"),
      h("code", expression),
    ),
  );
}

function membersCard(members) {
  const mode = ({ broadcast, refused }) =>
    refused ? badge("bad", "Refused") : broadcast ? badge("info", "Broadcast") : "Clustering";
  const columns = [
    { label: "Client", kind: "name", cell: (member) => member.clientId },
    { label: "Address", kind: "tight", cell: (member) => member.address },
    { label: "Language", kind: "tight", cell: (member) => member.language ?? DASH },
    { label: "Mode", kind: "tight", cell: mode },
    { label: "Subscriptions", kind: "name", cell: subscriptions },
  ];
  const content = members.length
    ? table({ columns, rows: members, key: (member) => `${member.address} ${member.clientId}` })
    : emptyState("groups", "No member is connected", "The group's offsets are kept meanwhile.");
  return card({ title: "Members" }, content);
}

function queuesCard({ queues, queuesCut }) {
  if (!queues.length) {
    return card({ title: "Progress" }, emptyState("topics", "The group has read nothing yet"));
  }
  const isCut = queues.length > QUEUES_SHOWN;
  const rows = isCut
    ? queues.toSorted((a, b) => (b.lag ?? 0) - (a.lag ?? 0)).slice(0, QUEUES_SHOWN)
    : queues.toSorted((a, b) => isRetryTopic(a.topic) - isRetryTopic(b.topic));
  const columns = [
    { label: "Topic", kind: "name", cell: (queue) => topicLink(queue.topic) },
    figures("Queue", "queueId"),
    figures("Group's offset", "offset"),
    figures("Queue's end", "maxOffset"),
    {
      label: "Oldest waiting",
      kind: "number",
      cell: ({ oldestMs }) => h("span", { title: time(oldestMs) }, ago(oldestMs)),
    },
    bars("Lag", "lag", rows, { tone: "violet" }),
  ];
  const all = `${queuesCut ? "the first " : ""}${plural(queues.length, "queue")}`;
  return card(
    { title: "Progress" },
    table({ columns, rows, key: (queue) => `${queue.topic} ${queue.queueId}` }),
    isCut && h("footer", `The ${QUEUES_SHOWN} furthest behind, of ${all}`),
  );
}

/** @param {import("../main.js").Visit} visit */
export function groupPage({ params: { name }, session, signal }) {
  const mayReset = !session.acl || session.admin;
  let topics = [];
  const reset = button(
    "Reset offsets",
    () => openReset({ group: name, topics, signal, onDone: view.reload }),
    { iconName: "rewind", disabled: true, title: !mayReset && "Only an admin may reset offsets" },
  );

  function render(group) {
    const named = [...group.queues, ...group.members.flatMap((member) => member.subscriptions)];
    topics = [...new Set(named.map(({ topic }) => topic))];
    topics.sort((a, b) => isRetryTopic(a) - isRetryTopic(b));
    reset.disabled = !mayReset || !topics.length;
    return [
      group.warnings?.length > 0 &&
        h(
          "div.problems",
          { "data-key": "warnings" },
          group.warnings.map((warning) => notice("warn", sentence(warning))),
        ),
      tiles([
        { label: "Lag", value: count(group.lag), note: "messages waiting" },
        { label: "Members", value: count(group.memberCount), note: "connected" },
        { label: "Dead letters", value: lettersLink(group), note: "not resent" },
        { label: "Retries", value: count(group.retryMax), note: "before a message is dead" },
      ]),
      membersCard(group.members),
      queuesCard(group),
    ];
  }

  const view = live({ signal, load: () => get("group", { name }, signal), render });
  return [
    pageHeader({ title: name, parent: ["Consumer groups", href("groups")], actions: reset }),
    view.element,
  ];
}
