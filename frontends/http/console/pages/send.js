import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, duration, sentence } from "../lib/format.js";
import { href } from "../lib/route.js";
import { card, emptyState, facts, notice, pageHeader, topicLink } from "../ui/blocks.js";
import {
  button,
  field,
  form,
  iconButton,
  input,
  linkButton,
  submitButton,
  topicField,
} from "../ui/controls.js";

function propertyRow() {
  const row = h(
    "div.property",
    input("propertyName", { placeholder: "Name", "aria-label": "Property's name", required: true }),
    input("propertyValue", {
      placeholder: "Value",
      "aria-label": "Property's value",
      required: true,
    }),
    iconButton("close", "Remove the property", () => row.remove()),
  );
  return row;
}

function messageOf(fields, propertyRows) {
  const text = (name) => fields[name].value.trim() || undefined;
  const properties = [...propertyRows].map(({ children: [name, value] }) => [
    name.value.trim(),
    value.value,
  ]);
  const repeated = properties.find(([name], at) => properties.findIndex(([n]) => n === name) < at);
  if (repeated) throw new Error(`The property ${repeated[0]} is given twice.`);
  return {
    topic: text("topic"),
    body: fields.body.value,
    tag: text("tag"),
    keys: text("keys"),
    properties: Object.fromEntries(properties),
    queueId: text("queueId") && fields.queueId.valueAsNumber,
    delayMs: Math.round(fields.delay.valueAsNumber * 1000) || undefined,
  };
}

function receipt({ topic, delayMs }, sent) {
  const isSafe = sent.status === "SEND_OK";
  const title = isSafe ? "The message is stored" : `Stored, with the status ${sent.status}`;
  const open = linkButton("Open", href("message", { id: sent.offsetId }));
  const text = delayMs && `It reaches its topic in ${duration(delayMs)}.`;
  return [
    notice(isSafe ? "good" : "warn", title, text, !delayMs && open),
    card(
      {},
      facts([
        ["Topic", topicLink(topic)],
        ["Position", !delayMs && `Queue ${sent.queueId}, offset ${count(sent.queueOffset)}`],
        ["Message id", h("code", sent.id)],
        ["Offset id", h("code", sent.offsetId)],
      ]),
    ),
  ];
}

/** @param {import("../main.js").Visit} visit */
export function sendPage({ params, signal }) {
  const properties = h("div.stack");
  const outcome = h(
    "div.stack",
    { role: "status" },
    card({}, emptyState("send", "Nothing sent yet", "The message's ids will appear here.")),
  );

  async function send(fields) {
    try {
      const message = messageOf(fields, properties.children);
      fill(outcome, receipt(message, await post("send", message)));
    } catch (error) {
      fill(outcome, notice("bad", "The send failed", sentence(error.message)));
    }
    outcome.scrollIntoView({ block: "nearest" });
  }

  function addProperty() {
    properties.appendChild(propertyRow()).firstChild.focus();
  }

  const editor = form(
    "card padded stack",
    send,
    topicField(params.topic, signal),
    field(
      "Body",
      h("textarea.mono", { name: "body", rows: 9, required: true, spellcheck: "false" }),
    ),
    h(
      "div.fields",
      field("Tag", input("tag", { placeholder: "None" })),
      field("Keys", input("keys", { placeholder: "Separated by spaces" })),
    ),
    h(
      "div.fields",
      field("Queue", input("queueId", { type: "number", min: 0, placeholder: "Any" })),
      field(
        "Delay in seconds",
        input("delay", { type: "number", min: 0, step: "any", placeholder: "None" }),
      ),
    ),
    properties,
    h(
      "div.actions.apart",
      button("Add a property", addProperty, { iconName: "plus" }),
      submitButton("Send", "send"),
    ),
  );
  const about = "It is a real message: the topic's consumers will get it.";
  return [pageHeader({ title: "Send a message", about }), h("div.pair.uneven", editor, outcome)];
}
