// A message's body: as text, as indented JSON, or in hex.

import { fill, h } from "../lib/dom.js";
import { bytes, sentence } from "../lib/format.js";
import { card, emptyState, notice } from "./blocks.js";
import { button, copyButton, iconButton, segments } from "./controls.js";

const FIRST_BYTES = 64 << 10; // A browser takes seconds to lay out much more.
const COLOURED_MAX_TOKENS = 20_000;
const INDENT_MAX_LEVELS = 40;
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;

function isJson(text) {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/** Works on the text, since parsing would round long numbers and drop repeated keys. */
function indented(json) {
  const tokens = json.match(JSON_TOKEN);
  const isColoured = tokens.length <= COLOURED_MAX_TOKENS;
  let depth = 0;
  const newLine = (step) => {
    depth += step;
    return `\n${"  ".repeat(Math.min(depth, INDENT_MAX_LEVELS))}`;
  };
  const pieces = tokens.map((token, at) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine(0);
    if (token === ":") return ": ";
    if (!isColoured) return token;
    if (tokens[at + 1] === ":") return h("span.json-key", token);
    return h(token.startsWith('"') ? "span.json-text" : "span.json-value", token);
  });
  return isColoured ? pieces : pieces.join("");
}

function hexDump(data) {
  const hex = (number, digits) => number.toString(16).padStart(digits, "0");
  const lines = [];
  for (let start = 0; start < data.length; start += 16) {
    const line = [...data.subarray(start, start + 16)];
    const codes = line.map((byte) => hex(byte, 2)).join(" ");
    const letters = String.fromCharCode(...line).replace(/[^ -~]/g, ".");
    lines.push(`${hex(start, 8)}  ${codes.padEnd(47)}  ${letters}`);
  }
  return lines.join("\n");
}

/** As a stream, so that a character that is cut in two is left out. */
function decoded(data) {
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(data, { stream: true });
}

const VIEWS = { text: decoded, json: (data) => indented(decoded(data)), hex: hexDump };

function download(name, data) {
  const address = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  h("a", { href: address, download: name }).click();
  URL.revokeObjectURL(address);
}

function extent({ bodyBytes, bodyError, storedBytes, compression }, shownBytes) {
  const wholeBytes = bodyError ? storedBytes : bodyBytes;
  const whole = wholeBytes == null ? "a body too large to measure" : bytes(wholeBytes);
  const part = shownBytes === wholeBytes ? whole : `The first ${bytes(shownBytes)} of ${whole}`;
  return compression && !bodyError ? `${part}, expanded from ${compression}` : part;
}

export function bodyCard(message) {
  const { body, bodyBase64, bodyCut, bodyError } = message;
  if (!body && !bodyBase64) return card({ title: "Body" }, emptyState("messages", "It is empty"));

  const data = body
    ? new TextEncoder().encode(body)
    : Uint8Array.from(atob(bodyBase64), (letter) => letter.charCodeAt(0));
  const options = [
    body && ["text", "Text"],
    body && isJson(body) && ["json", "JSON"],
    ["hex", "Hex"],
  ].filter(Boolean);
  const view = h("pre.body", { tabindex: 0 });
  const footer = h("footer");

  function show(mode, isWhole = mode === "json") {
    const shown = isWhole ? data : data.subarray(0, FIRST_BYTES);
    view.dataset.mode = mode;
    fill(view, VIEWS[mode](shown));
    fill(
      footer,
      extent(message, shown.length),
      shown.length < data.length && button("Show more", () => show(mode, true)),
    );
  }

  const [[chosen]] = options;
  show(chosen);
  const aside = [
    body && !bodyCut && copyButton("Copy the body", body),
    !bodyCut && iconButton("download", "Download the body", () => download(message.offsetId, data)),
    options.length > 1 &&
      segments({ name: "view", label: "Show the body as", options, chosen, onchange: show }),
  ];
  return [
    bodyError && notice("warn", "The body is damaged", sentence(bodyError)),
    card({ title: "Body", aside }, view, footer),
  ];
}
