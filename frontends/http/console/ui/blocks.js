// The pieces that pages are laid out from. A tone is "good", "info", "warn", "bad" or "plain".

import { h } from "../lib/dom.js";
import { DASH, sentence } from "../lib/format.js";
import { href } from "../lib/route.js";
import { icon } from "./icons.js";

/** `parent` is the label and the address of the page above this one. */
export function pageHeader({ title, parent, about, actions }) {
  return h(
    "header.page-header",
    h(
      "div",
      parent && h("a.parent", { href: parent[1] }, parent[0]),
      h("h1", title),
      about && h("p.muted", about),
    ),
    actions && h("div.actions", actions),
  );
}

export function card({ title, aside }, ...content) {
  return h(
    "section.card",
    { "data-key": title, "aria-label": title },
    title && h("header", h("h2", title), aside && h("div.actions.muted", aside)),
    content,
  );
}

/** @param {{label: string, value: string, note?: string, tone?: string}[]} figures */
export function tiles(figures) {
  return h(
    "dl.tiles",
    figures.map(({ label, value, note, tone }) =>
      h("div", h("dt", label), h("dd.figure", { class: tone }, value), h("dd.muted.cut", note)),
    ),
  );
}

/** Pairs of a name and a value. Those with no value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value != null && value !== false);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function badge(tone, text) {
  return h(`span.badge.${tone}`, text);
}

export function notice(tone, title, text, action) {
  return h(
    `div.notice.${tone}`,
    { "data-key": title },
    icon(tone),
    h("div", h("strong", title), text && h("p", text)),
    action,
  );
}

/** A bar that is filled to `value` of `most`. The figure itself belongs beside it. */
export function bar(value, most, tone = "info") {
  const filled = value > 0 ? Math.max(2, (100 * value) / most) : 0;
  return h(
    `svg.bar.${tone}`,
    { "aria-hidden": "true" },
    h("rect", { width: `${filled.toFixed(1)}%`, height: "100%", rx: 3 }),
  );
}

export function none(text = DASH) {
  return h("span.muted", text);
}

export function topicLink(name) {
  return h("a", { href: href("topic", { name }) }, name);
}

export function groupLink(name) {
  return h("a", { href: href("group", { name }) }, name);
}

export function emptyState(iconName, title, text) {
  return h("div.state", icon(iconName), h("strong", title), text && h("p", text));
}

export function loadingState() {
  return h("div.state.loading", { "data-key": "loading" }, h("span.spinner"), "Loading…");
}

const FAILURES = {
  0: ["bad", "No answer"],
  400: ["warn", "The broker cannot do that"],
  403: ["lock", "Not permitted"],
  404: ["search", "Not found"],
};

/** @param {import("../lib/api.js").ApiError} error */
export function errorState(error) {
  const [iconName, title] = FAILURES[error.status] ?? ["bad", "Something went wrong"];
  const state = emptyState(iconName, title, sentence(error.message));
  return h("div.card", { role: "alert", "data-key": "error" }, state);
}
