import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, DASH, plural } from "../lib/format.js";
import { href } from "../lib/route.js";
import { badge, card, emptyState, notice, pageHeader, tiles, topicLink } from "../ui/blocks.js";
import { button } from "../ui/controls.js";
import { live } from "../ui/live.js";
import { openReset } from "../ui/reset.js";
import { ages, bars, figures, minor, table } from "../ui/table.js";
import { lettersLink } from "./groups.js";

const QUEUES_SHOWN = 500;

const isRetryTopic = (topic) => topic.startsWith("%RETRY%");

function subscriptions(member) {
  return member.subscriptions.map(({ topic, type, expression, error }) =>
    h(
      "div.subscription",
      topicLink(topic),
      type === "SQL92" && badge("info", "SQL"),
      error ? badge("bad", "Malformed") : h("code", expression),
    ),
  );
}

function membersCard(members) {
  const mode = ({ broadcast, refused }) =>
    refused ? badge("bad", "Refused") : broadcast ? badge("info", "Broadcast") : "Clustering";
  const columns = [
    { label: "Client", kind: "name", cell: (member) => member.clientId },
    minor({ label: "Address", kind: "tight", cell: (member) => member.address }),
    minor({ label: "Language", kind: "tight", cell: (member) => member.language ?? DASH }),
    minor({ label: "Mode", kind: "tight", cell: mode }),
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
    minor(figures("Group's offset", "offset")),
    minor(figures("Queue's end", "maxOffset")),
    minor(ages("Oldest waiting", "oldestMs")),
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
          group.warnings.map((warning) => notice("warn", "Warning", warning)),
        ),
      tiles([
        { label: "Lag", value: count(group.lag), note: "messages waiting" },
        { label: "Members", value: count(group.memberCount), note: "connected" },
        { label: "Dead letters", value: lettersLink(group), note: "not resent" },
        { label: "Retries", value: count(group.retryMax), note: "for each message" },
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
