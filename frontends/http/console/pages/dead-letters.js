import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { href } from "../lib/route.js";
import { card, emptyState, pageHeader } from "../ui/blocks.js";
import { LAST_LIMIT } from "../ui/directory.js";
import { live } from "../ui/live.js";
import { ages, bars, figures, minor, table } from "../ui/table.js";

function render({ total, groups }) {
  if (!groups.length) {
    const text = "A message lands here once a group has used up its retries on it.";
    return card({}, emptyState("good", "No dead letters", text));
  }
  const link = ({ name }) => h("a", { href: href("letters", { group: name }) }, name);
  const columns = [
    { label: "Group", kind: "name", cell: link },
    ages("Newest", "lastMs"),
    minor(figures("Resent", "resent")),
    bars("Waiting", "waiting", groups, { tone: "warn" }),
  ];
  const rows = groups.toSorted((a, b) => b.waiting - a.waiting);
  return card(
    {},
    table({ columns, rows, key: (group) => group.name }),
    rows.length < total && h("footer", `${count(rows.length)} of ${plural(total, "group")}`),
  );
}

/** @param {import("../main.js").Visit} visit */
export function deadLettersPage({ signal }) {
  return [
    pageHeader({ title: "Dead letters", about: "Messages that consumers gave up on, by group." }),
    live({ signal, load: () => get("dead-letters", { limit: LAST_LIMIT }, signal), render })
      .element,
  ];
}
