// Starts the console: the sign-in form if the broker asks for one, and then the pages.

import { get, onSignedOut } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { poll } from "./lib/poll.js";
import { currentRoute } from "./lib/route.js";
import { deadLettersPage } from "./pages/dead-letters.js";
import { groupPage } from "./pages/group.js";
import { groupsPage } from "./pages/groups.js";
import { lettersPage } from "./pages/letters.js";
import { messagePage } from "./pages/message.js";
import { messagesPage } from "./pages/messages.js";
import { overviewPage } from "./pages/overview.js";
import { replicasPage } from "./pages/replicas.js";
import { sendPage } from "./pages/send.js";
import { signInPage } from "./pages/sign-in.js";
import { topicPage } from "./pages/topic.js";
import { topicsPage } from "./pages/topics.js";
import { emptyState, errorState, pageHeader } from "./ui/blocks.js";
import { createShell } from "./ui/shell.js";

/**
 * @typedef {object} Visit What a page is given. It returns its elements.
 * @property {Record<string, string>} params The route's parameters.
 * @property {object} session The answer of /api/session.
 * @property {AbortSignal} signal Aborted when the page is left.
 */

/** Each route's page, and the section of the menu that it belongs to. */
const ROUTES = new Map([
  ["overview", [overviewPage, "overview"]],
  ["topics", [topicsPage, "topics"]],
  ["topic", [topicPage, "topics"]],
  ["groups", [groupsPage, "groups"]],
  ["group", [groupPage, "groups"]],
  ["messages", [messagesPage, "messages"]],
  ["message", [messagePage, "messages"]],
  ["dead-letters", [deadLettersPage, "dead-letters"]],
  ["letters", [lettersPage, "dead-letters"]],
  ["send", [sendPage, "send"]],
  ["replicas", [replicasPage, "replicas"]],
]);

const SESSION_POLL_MS = 3000;

function unknownPage() {
  return [pageHeader({ title: "Not found" }), emptyState("search", "The console has no such page")];
}

function showPages(session, signedIn) {
  const shell = createShell(session, signedIn);
  let visit;
  const navigate = () => {
    visit?.abort();
    visit = new AbortController();
    const { name, params } = currentRoute();
    const [page, section] = ROUTES.get(name) ?? [unknownPage];
    const signal = AbortSignal.any([visit.signal, signedIn]);
    shell.show(section, page({ params, session, signal }));
  };
  document.body.replaceChildren(...shell.elements);
  window.addEventListener("hashchange", navigate, { signal: signedIn });
  navigate();
}

let run;

function start() {
  run?.abort();
  run = new AbortController();
  const { signal } = run;
  let session;
  // It goes on asking, so that even a page that does not poll learns when the broker is away.
  poll(signal, SESSION_POLL_MS, async () => {
    try {
      const answer = await get("session", {}, signal);
      if (session) return;
      session = answer;
      showPages(session, signal);
    } catch (error) {
      if (!session && !signal.aborted) {
        document.body.replaceChildren(h("main.alone", errorState(error)));
      }
    }
  });
}

onSignedOut(() => {
  if (run.signal.aborted) return;
  run.abort();
  document.title = "Sign in · Ramjet";
  document.body.replaceChildren(signInPage(start));
  document.querySelector("input").focus();
});
start();
