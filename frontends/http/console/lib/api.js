// The JSON API of docs/http-api.md, and the credentials that go with each request.

const CREDENTIALS = "ramjet.credentials";
const TIMEOUT_MS = 30_000;

const events = new EventTarget();

export class ApiError extends Error {
  /** @param {number} status HTTP's, or 0 if the broker did not answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Calls `listener` when the broker wants credentials, or the user has given them up. */
export function onSignedOut(listener) {
  events.addEventListener("signed-out", listener);
}

/** Tells `listener`, after each request, whether the broker answered it. */
export function onContact(listener, signal) {
  events.addEventListener("contact", (event) => listener(event.detail), { signal });
}

function basic(accessKey, secretKey) {
  const bytes = new TextEncoder().encode(`${accessKey}:${secretKey}`);
  return `Basic ${btoa(String.fromCharCode(...bytes))}`;
}

/** Keeps the credentials, for this tab only, if the broker takes them. */
export async function signIn(accessKey, secretKey) {
  const authorization = basic(accessKey, secretKey);
  await call("api/session", { headers: { Authorization: authorization } });
  sessionStorage.setItem(CREDENTIALS, authorization);
}

export function signOut() {
  sessionStorage.removeItem(CREDENTIALS);
  events.dispatchEvent(new Event("signed-out"));
}

export function hasCredentials() {
  return sessionStorage.getItem(CREDENTIALS) !== null;
}

async function call(url, { signal, headers, ...options }) {
  const authorization = sessionStorage.getItem(CREDENTIALS);
  let response;
  let answer;
  try {
    response = await fetch(url, {
      ...options,
      headers: { ...(authorization && { Authorization: authorization }), ...headers },
      credentials: "omit", // Or the browser would meet a 401 with a dialog of its own.
      cache: "no-store",
      signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), signal].filter(Boolean)),
    });
    answer = await response.json();
  } catch {
    signal?.throwIfAborted();
  }
  // What is not JSON comes from a proxy that cannot reach the broker, or from a limit on size.
  const answered = answer !== undefined || (response?.status >= 400 && response.status < 500);
  events.dispatchEvent(new CustomEvent("contact", { detail: answered }));
  if (!answered) throw new ApiError(0, "The broker does not answer.");
  if (response.ok) return answer;
  if (response.status === 401) signOut();
  throw new ApiError(response.status, answer?.error ?? `${response.status} ${response.statusText}`);
}

/** Writes the parameters that have a value as a query, with its question mark. */
export function query(params) {
  const given = Object.entries(params).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function get(route, params = {}, signal = undefined) {
  return call(`api/${route}${query(params)}`, { signal });
}

export async function post(route, body) {
  try {
    const headers = { "Content-Type": "application/json" };
    return await call(`api/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
  } catch (error) {
    if (error.status !== 0) throw error;
    throw new ApiError(0, "The broker did not answer, so this may or may not have been done.");
  }
}
