import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, time } from "../lib/format.js";
import { href } from "../lib/route.js";
import { card, emptyState, pageHeader } from "../ui/blocks.js";
import { live } from "../ui/live.js";
import { bars, figures, table } from "../ui/table.js";

function render({ groups }) {
  if (!groups.length) {
    const text = "A message lands here once a group has used up its retries on it.";
    return card({}, emptyState("good", "No dead letters", text));
  }
  const link = ({ name }) => h("a", { href: href("letters", { group: name }) }, name);
  const columns = [
    { label: "Group", kind: "name", cell: link },
    {
      label: "Newest",
      kind: "number",
      cell: ({ lastMs }) => h("span", { title: time(lastMs) }, ago(lastMs)),
    },
    figures("Resent", "resent"),
    bars("Waiting", "waiting", groups, { tone: "warn" }),
  ];
  return card({}, table({ columns, rows: groups, key: (group) => group.name }));
}

/** @param {import("../main.js").Visit} visit */
export function deadLettersPage({ signal }) {
  return [
    pageHeader({ title: "Dead letters", about: "Messages that consumers gave up on, by group." }),
    live({ signal, load: () => get("dead-letters", {}, signal), render }).element,
  ];
}
