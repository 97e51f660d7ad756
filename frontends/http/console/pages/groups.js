import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { href } from "../lib/route.js";
import { badge, groupLink, none, pageHeader } from "../ui/blocks.js";
import { directory, nameColumn } from "../ui/directory.js";
import { bars, figures, minor } from "../ui/table.js";

function status({ memberCount, warnings }) {
  if (warnings?.length) return badge("warn", plural(warnings.length, "warning"));
  return memberCount ? badge("good", "Online") : badge("plain", "Offline");
}

export function lettersLink({ name, deadLetters }) {
  if (!deadLetters) return none("0");
  return h("a", { href: href("letters", { group: name }) }, count(deadLetters));
}

/** @param {import("../main.js").Visit} visit */
export function groupsPage(visit) {
  const columns = (rows) => [
    nameColumn("Group", groupLink),
    { label: "Status", kind: "tight", order: "warnings", cell: status },
    minor(figures("Members", "memberCount")),
    minor({ label: "Dead letters", kind: "number", order: "deadLetters", cell: lettersLink }),
    bars("Lag", "lag", rows, { tone: "violet" }),
  ];
  const whenEmpty = "A group appears when its first consumer connects.";
  return [
    pageHeader({ title: "Consumer groups", about: "Who reads, and how far behind they are." }),
    directory(visit, { noun: "group", columns, whenEmpty }),
  ];
}
