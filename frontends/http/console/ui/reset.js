// The dialog that resets a group's offsets. It applies only what has just been previewed.

import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, plural, sentence } from "../lib/format.js";
import { badge, none, notice } from "./blocks.js";
import {
  button,
  field,
  form,
  openDialog,
  segments,
  submitButton,
  timeInput,
  timeOf,
} from "./controls.js";
import { figures, table } from "./table.js";

const HOUR_MS = 3_600_000;

/** How far a queue's offset moves; 0 if the group had none. */
function move({ from, to }) {
  return from == null ? 0n : BigInt(to) - BigInt(from);
}

function effect(queue) {
  const moved = move(queue);
  if (moved < 0n) return badge("info", `${count(-moved)} again`);
  if (moved > 0n) return badge("warn", `${count(moved)} skipped`);
  return none(queue.from == null ? "First offset" : "No change");
}

function summary(queues) {
  const moves = queues.map(move);
  const again = moves.reduce((sum, moved) => (moved < 0n ? sum - moved : sum), 0n);
  const skipped = moves.reduce((sum, moved) => (moved > 0n ? sum + moved : sum), 0n);
  const text = `The group gets ${plural(again, "message")} again, and skips ${count(skipped)}.`;
  return { tone: skipped > 0n ? "warn" : "info", text };
}

function movesTable(queues) {
  const columns = [
    { label: "Queue", cell: (queue) => queue.queueId },
    figures("From", "from"),
    figures("To", "to"),
    { label: "Effect", kind: "number", cell: effect },
  ];
  return table({ columns, rows: queues, key: (queue) => queue.queueId });
}

/** @param {{group: string, topics: string[], signal: AbortSignal, onDone: () => void}} what */
export function openReset({ group, topics, signal, onDone }) {
  const when = timeInput("time", Date.now() - HOUR_MS);
  const whenField = field("Time", when, "Each queue goes to its first message at or after it.");
  const outcome = h("div.stack", { role: "status" });
  const cancel = button("Cancel", () => dialog.close());
  const submit = submitButton("Preview");
  const choices = h(
    "fieldset.stack",
    { oninput: () => setPreviewed(undefined) },
    field(
      "Topic",
      h(
        "select",
        { name: "topic" },
        topics.map((topic) => h("option", { value: topic }, topic)),
      ),
    ),
    segments({
      name: "to",
      label: "Where to",
      options: [
        ["time", "A time"],
        ["first", "The oldest message"],
        ["last", "The end"],
      ],
      chosen: "time",
      onchange: (to) => {
        whenField.hidden = when.disabled = to !== "time";
      },
    }),
    whenField,
  );
  when.required = true;

  // A button of its own, apart from Preview, so that a double click or a held key cannot reset.
  const confirm = button("Reset offsets", () => act(apply), { kind: "danger", disabled: true });
  let previewed;

  function setPreviewed(request, ...content) {
    previewed = request;
    confirm.disabled = !request;
    fill(outcome, content);
  }

  async function act(step) {
    choices.inert = confirm.disabled = true;
    try {
      await step();
    } catch (error) {
      setPreviewed(undefined, notice("bad", "The reset failed", sentence(error.message)));
    }
    choices.inert = false;
  }

  async function preview({ topic, to }) {
    const request = {
      group,
      topic: topic.value,
      to: to.value === "time" ? timeOf(when) : to.value,
    };
    const { queues } = await post("reset", { ...request, dryRun: true });
    const { tone, text } = summary(queues);
    setPreviewed(request, notice(tone, "Nothing has changed yet", text), movesTable(queues));
  }

  async function apply() {
    const { queues } = await post("reset", previewed);
    const done = notice("good", "The offsets are reset", summary(queues).text);
    setPreviewed(undefined, done, movesTable(queues));
    choices.hidden = submit.hidden = confirm.hidden = true;
    fill(cancel, "Close");
    cancel.focus();
    onDone();
  }

  submit.classList.remove("primary");
  const dialog = openDialog(
    `Reset the offsets of ${group}`,
    signal,
    form(
      "stack",
      (fields) => act(() => preview(fields)),
      choices,
      outcome,
      h("footer.actions", cancel, submit, confirm),
    ),
  );
}
