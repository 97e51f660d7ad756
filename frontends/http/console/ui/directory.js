// The list of topics, or of groups: searched and ordered by the broker, and noted in the URL.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { remember } from "../lib/route.js";
import { badge, card, emptyState } from "./blocks.js";
import { button, input } from "./controls.js";
import { icon } from "./icons.js";
import { live } from "./live.js";
import { table } from "./table.js";

const FIRST_LIMIT = 200;
export const LAST_LIMIT = 5000;

export function nameColumn(label, link) {
  const cell = ({ name, system }) => [link(name), system && [" ", badge("plain", "system")]];
  return { label, kind: "name", order: "name", cell };
}

/**
 * @param {import("../main.js").Visit} visit
 * @param {{noun: "topic" | "group", columns: (rows: any[]) => any[], whenEmpty: string}} kind
 */
export function directory({ params, signal }, { noun, columns, whenEmpty }) {
  const route = `${noun}s`;
  const wanted = { search: params.search, system: params.system === "true", order: params.order };
  let limit = FIRST_LIMIT;

  function change(changes) {
    remember(Object.assign(wanted, changes));
    list.reload();
  }

  function showMore() {
    limit = Math.min(limit * 5, LAST_LIMIT);
    list.reload();
  }

  function render({ total, [route]: rows }) {
    if (!rows.length) {
      const state = wanted.search
        ? emptyState("search", `No ${noun} matches`, "Try a shorter part of the name.")
        : emptyState(route, `No ${route} yet`, whenEmpty);
      return card({}, state);
    }
    const ordering = { order: wanted.order ?? "name", onOrder: (order) => change({ order }) };
    const isCut = rows.length < total;
    return card(
      {},
      table({ columns: columns(rows), rows, key: (row) => row.name, ordering }),
      h(
        "footer",
        `${isCut ? `${count(rows.length)} of ` : ""}${plural(total, noun)}`,
        isCut && limit < LAST_LIMIT && button("Show more", showMore),
      ),
    );
  }

  const list = live({ signal, load: () => get(route, { ...wanted, limit }, signal), render });
  const search = input("search", {
    type: "search",
    value: wanted.search,
    placeholder: `Search ${route}`,
    "aria-label": `Search ${route}`,
    oninput: () => change({ search: search.value.trim() }),
  });
  const system = input("system", {
    type: "checkbox",
    checked: wanted.system,
    onchange: () => change({ system: system.checked }),
  });
  return [
    h(
      "div.toolbar",
      h("div.search", icon("search"), search),
      h("label.check", system, `Show system ${route}`),
    ),
    list.element,
  ];
}
