// One group's dead letters, and resending them.

import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, plural, sentence } from "../lib/format.js";
import { href } from "../lib/route.js";
import {
  badge,
  card,
  emptyState,
  groupLink,
  none,
  notice,
  pageHeader,
  topicLink,
} from "../ui/blocks.js";
import { askFirst, button } from "../ui/controls.js";
import { LAST_LIMIT as ALL_GROUPS } from "../ui/directory.js";
import { live } from "../ui/live.js";
import { messageTable } from "../ui/message-table.js";

const FIRST_LIMIT = 50;
const LAST_LIMIT = 500;

const ORIGIN = {
  label: "First sent to",
  kind: "short",
  cell: ({ properties: { RETRY_TOPIC } }) => (RETRY_TOPIC ? topicLink(RETRY_TOPIC) : none()),
};

/** @param {import("../main.js").Visit} visit */
export function lettersPage({ params: { group }, signal }) {
  const outcome = h("div", { role: "status" });
  const selected = new Set();
  let limit = FIRST_LIMIT;
  let isResending = false;

  async function load() {
    const { groups } = await get("dead-letters", { search: group, limit: ALL_GROUPS }, signal);
    const queue = groups.find(({ name }) => name === group);
    // The list also leaves out a group that is unknown or not permitted, and this fails for those.
    if (!queue) return get("group", { name: group }, signal);
    return { ...queue, ...(await get("messages", { topic: queue.topic, limit }, signal)) };
  }

  async function resend(total, offsetIds) {
    const title = `Resend ${plural(total, "dead letter")}?`;
    const marking = offsetIds
      ? "Letters that you pick are not marked, so they still count as waiting."
      : "The letters stay here, marked as resent, until they expire.";
    const text = `The push consumers of ${group} get them again, and no other group. ${marking}`;
    if (!(await askFirst({ title, text, action: "Resend", signal }))) return;

    isResending = true;
    view.redraw();
    let done = 0;
    try {
      // It stops at the number asked for, since letters may die again as fast as they are resent.
      let answer;
      do {
        fill(outcome, notice("info", `Resending: ${count(done)} of ${count(total)}`));
        answer = await post("resend", { group, offsetIds });
        done += answer.resent;
      } while (!offsetIds && answer.resent && answer.waiting && done < total && !signal.aborted);
      fill(outcome, notice("good", `Resent ${plural(done, "dead letter")}`));
      selected.clear();
    } catch (error) {
      const stopped = done ? `Stopped after ${plural(done, "letter")}` : "The resend failed";
      fill(outcome, notice("bad", stopped, sentence(error.message)));
    }
    isResending = false;
    view.reload();
  }

  function checkbox(label, messages) {
    const ids = messages.map((message) => message.offsetId);
    const checked = ids.every((id) => selected.has(id));
    const onclick = () => {
      for (const id of ids) selected[checked ? "delete" : "add"](id);
      view.redraw();
    };
    return h("input", { type: "checkbox", "aria-label": label, checked, onclick });
  }

  function showMore() {
    limit = LAST_LIMIT;
    view.reload();
  }

  function render({ topic, waiting, resent, messages, next }) {
    if (!messages?.length) return card({}, emptyState("good", "This group has no dead letters"));
    const before = {
      label: checkbox("Select all that are shown", messages),
      kind: "pick",
      cell: (message) => checkbox(`Select the letter at offset ${message.queueOffset}`, [message]),
    };
    const after = {
      label: "State",
      kind: "tight",
      cell: (message) => (message.resent ? badge("plain", "Resent") : badge("warn", "Waiting")),
    };
    const aside = [
      button(
        selected.size ? `Resend ${count(selected.size)} selected` : "Resend selected",
        () => resend(selected.size, [...selected]),
        { disabled: isResending || !selected.size },
      ),
      button("Resend all waiting", () => resend(waiting), {
        kind: "primary",
        iconName: "send",
        disabled: isResending || !waiting,
      }),
    ];
    const older =
      limit < LAST_LIMIT
        ? button("Show more", showMore)
        : h("a", { href: href("messages", { topic }) }, "Search the older ones");
    return card(
      {},
      h(
        "header",
        h("h2", `${count(waiting)} waiting, ${count(resent)} resent`),
        h("div.actions", aside),
      ),
      messageTable(messages, { before, place: [ORIGIN], after }),
      h("footer", `${plural(messages.length, "letter")}, newest first`, next && older),
    );
  }

  const view = live({ signal, load, render });
  return [
    pageHeader({
      title: group,
      parent: ["Dead letters", href("dead-letters")],
      about: ["Messages that the group ", groupLink(group), " gave up on."],
    }),
    outcome,
    view.element,
  ];
}
