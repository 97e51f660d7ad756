import { get } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { remember } from "../lib/route.js";
import { card, emptyState, errorState, loadingState, pageHeader } from "../ui/blocks.js";
import {
  button,
  field,
  form,
  input,
  segments,
  submitButton,
  timeInput,
  timeOf,
  topicField,
} from "../ui/controls.js";
import { messageTable } from "../ui/message-table.js";

const MODES = [
  ["time", "By time"],
  ["key", "By key"],
  ["id", "By id"],
];

/** Shows what `wanted` finds in `results`, a page at a time. */
async function search(results, wanted, signal, found = [], after = undefined) {
  let answer;
  let failure;
  try {
    answer = await get("messages", { ...wanted, next: after }, signal);
  } catch (error) {
    if (signal.aborted) return;
    failure = errorState(error);
  }
  const messages = [...found, ...(answer?.messages ?? [])];
  const next = answer ? answer.next : after;
  if (!messages.length && !next) {
    const hint = "It may have expired, or be on another broker.";
    patch(results, failure ?? card({}, emptyState("search", "No message matches", hint)));
    return;
  }
  const more = () => search(results, wanted, signal, messages, next);
  const footer = h(
    "footer",
    `${plural(messages.length, "message")}, newest first`,
    next && button("Load older", more),
  );
  patch(results, card({}, messageTable(messages), footer), failure);
}

/** @param {import("../main.js").Visit} visit */
export function messagesPage({ params, signal }) {
  const results = h("div.stack");
  const topic = topicField(params.topic, signal);
  const key = input("key", { value: params.key, required: true });
  const id = input("id", { value: params.id, required: true, class: "mono" });
  const from = timeInput("from", params.from);
  const to = timeInput("to", params.to);
  const times = [field("From", from), field("To", to)];
  const fieldsOf = {
    time: times,
    key: [field("Key", key), times],
    id: field("Message id or offset id", id),
  };
  const fields = h("div.fields");
  const submit = submitButton("Search", "search");
  let searching;

  function setMode(mode) {
    topic.control.required = mode !== "id";
    topic.control.placeholder = mode === "id" ? "Not needed with an offset id" : "";
    fill(fields, topic, fieldsOf[mode], submit);
  }

  function start(wanted) {
    searching?.abort();
    searching = new AbortController();
    fill(results, loadingState());
    search(results, wanted, AbortSignal.any([signal, searching.signal]));
  }

  function onSubmit({ by }) {
    const wanted = { topic: topic.control.value.trim() };
    if (by.value === "id") wanted.id = id.value.trim();
    // The field counts in seconds, and the last one is meant whole.
    else Object.assign(wanted, { from: timeOf(from), to: timeOf(to) + 999 });
    if (by.value === "key") wanted.key = key.value.trim();
    remember(wanted);
    start(wanted);
  }

  const chosen = params.id ? "id" : params.key ? "key" : "time";
  setMode(chosen);
  if (params.topic || params.id) {
    start(params);
  } else {
    const hint = "With no times, you get its newest messages.";
    fill(results, card({}, emptyState("messages", "Choose a topic to search", hint)));
  }
  const modes = segments({
    name: "by",
    label: "Search",
    options: MODES,
    chosen,
    onchange: setMode,
  });
  return [
    pageHeader({ title: "Messages", about: "Find a message, and see what became of it." }),
    form("card padded stack", onSubmit, modes, fields),
    results,
  ];
}
