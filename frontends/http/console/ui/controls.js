// Buttons, fields and dialogs.

import { get } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { icon } from "./icons.js";

const SUGGESTIONS = 50;
const COPIED_MS = 1500;

export function button(label, onclick, { kind, iconName, ...attributes } = {}) {
  const all = { type: "button", class: kind, onclick, ...attributes };
  return h("button.button", all, iconName && icon(iconName), label);
}

export function submitButton(label, iconName) {
  return button(label, null, { type: "submit", kind: "primary", iconName });
}

export function linkButton(label, address, iconName) {
  return h("a.button", { href: address }, iconName && icon(iconName), label);
}

export function iconButton(iconName, label, onclick) {
  const attributes = { type: "button", title: label, "aria-label": label, onclick };
  return h("button.icon-button", attributes, icon(iconName));
}

/** Browsers lend the clipboard only to loopback and HTTPS; elsewhere there is no button. */
export function copyButton(label, text) {
  const copy = async ({ currentTarget }) => {
    await navigator.clipboard.writeText(text);
    fill(currentTarget, icon("check"));
    setTimeout(() => fill(currentTarget, icon("copy")), COPIED_MS);
  };
  return navigator.clipboard && iconButton("copy", label, copy);
}

export function field(label, control, hint) {
  return h("label.field", h("span", label), control, hint && h("small.muted", hint));
}

export function input(name, attributes = {}) {
  return h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });
}

export function timeInput(name, ms) {
  const value = ms && time(Number(ms)).replace(" ", "T");
  return input(name, { type: "datetime-local", step: 1, value });
}

/** The time in a timeInput, or undefined if it is empty. */
export function timeOf(control) {
  return control.value ? new Date(control.value).getTime() : undefined;
}

/** A field named "topic" that suggests the broker's topics. */
export function topicField(value, signal) {
  const list = h("datalist", { id: "topic-names" });
  const control = input("topic", { value, list: list.id, required: true });
  control.onfocus = control.oninput = async () => {
    const search = control.value.trim();
    const answer = await get("topics", { search, limit: SUGGESTIONS }, signal).catch(() => null);
    if (!answer || search !== control.value.trim()) return;
    patch(
      list,
      answer.topics.map(({ name }) => h("option", { value: name })),
    );
  };
  return field("Topic", [control, list]);
}

/** Radio buttons drawn as one control. `options` are pairs of a value and its label. */
export function segments({ name, label, options, chosen, onchange }) {
  return h(
    "div.segments",
    { role: "radiogroup", "aria-label": label, onchange: (event) => onchange(event.target.value) },
    options.map(([value, text]) =>
      h("label", h("input", { type: "radio", name, value, checked: value === chosen }), text),
    ),
  );
}

/** A form that is handled here, and cannot be submitted again while `submit` runs. */
export function form(className, submit, ...content) {
  const element = h("form", { class: className }, content);
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await submit(element.elements);
    } finally {
      element.ariaBusy = null;
    }
  };
  return element;
}

/** Shows a modal dialog, until it is closed or its page is left. */
export function openDialog(title, signal, ...content) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", title), content);
  dialog.onclose = () => dialog.remove();
  signal.addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @returns {Promise<boolean>} Whether the user chose `action`. */
export function askFirst({ title, text, action, signal }) {
  const dialog = openDialog(
    title,
    signal,
    h("p", text),
    h(
      "footer.actions",
      button("Cancel", () => dialog.close()),
      button(action, () => dialog.close("yes"), { kind: "primary" }),
    ),
  );
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"));
  });
}
