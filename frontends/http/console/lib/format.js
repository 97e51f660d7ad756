// Figures and times as the pages show them. A value that is missing is a dash.

export const DASH = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const shortened = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function orDash(format) {
  return (value) => (value == null ? DASH : format(value));
}

/** Takes a number, or an offset's string, whose digits are all kept. */
export const count = orDash((value) => whole.format(value));
export const compact = orDash((value) => shortened.format(value));
export const rate = orDash((value) =>
  value >= 100 ? whole.format(value) : rounded.format(value.toFixed(2)),
);
export const percent = orDash((value) => `${rounded.format(value)}%`);

export function plural(number, noun) {
  return `${count(number)} ${noun}${Number(number) === 1 ? "" : "s"}`;
}

export const bytes = orDash((value) => {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let scaled = value;
  while (scaled >= 1000 && units.length > 1) {
    scaled /= 1024;
    units.shift();
  }
  return `${rounded.format(scaled)} ${units[0]}`;
});

export const duration = orDash((ms) => {
  if (ms > 0 && ms < 1) return `${rounded.format(ms * 1000)} µs`;
  if (ms < 1000) return `${rounded.format(ms)} ms`;
  if (ms < 60_000) return `${rounded.format(ms / 1000)} s`;
  return age(ms);
});

function age(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h`;
  return `${count(Math.floor(seconds / 86400))} days`;
}

export const ago = orDash((ms) => {
  const passedMs = Date.now() - ms;
  return passedMs < 2000 ? "just now" : `${age(passedMs)} ago`;
});

/** In the browser's time zone, as 2026-03-01 12:00:00.000. */
export const preciseTime = orDash((ms) => {
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000);
  return local.toJSON()?.replace("T", " ").replace("Z", "") ?? String(ms);
});

export const time = orDash((ms) => preciseTime(ms).replace(/\.\d+$/, ""));

export function role(name) {
  return { ASYNC_MASTER: "Async master", SYNC_MASTER: "Sync master", SLAVE: "Slave" }[name] ?? name;
}

/** The broker's causes are clauses; this makes one stand alone. */
export function sentence(text) {
  const capitalized = text.replace(/^[a-z](?=[a-z]*[ ,])/, (first) => first.toUpperCase());
  return capitalized.endsWith(".") ? capitalized : `${capitalized}.`;
}
