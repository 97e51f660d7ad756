// What surrounds every page: the menu, the broker's name, and the banner of an outage.

import { hasCredentials, onContact, signOut } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { toggleTheme } from "../lib/theme.js";
import { notice } from "./blocks.js";
import { iconButton } from "./controls.js";
import { icon } from "./icons.js";

const SECTIONS = {
  overview: "Overview",
  topics: "Topics",
  groups: "Consumer groups",
  messages: "Messages",
  "dead-letters": "Dead letters",
  send: "Send",
  replicas: "Replicas",
};

export function brand() {
  return h("div.brand", h("img", { src: "logo.svg", alt: "" }), "Ramjet");
}

function footer(session) {
  const who = session.acl
    ? `${session.account ?? "Allow-listed"}${session.admin ? " · admin" : ""}`
    : "No access control";
  return h(
    "footer",
    h("div.who", h("div.cut", who), h("div.muted", `Version ${session.version}`)),
    iconButton("theme", "Switch between light and dark", toggleTheme),
    hasCredentials() && iconButton("sign-out", "Sign out", signOut),
  );
}

export function createShell(session, signal) {
  const links = Object.entries(SECTIONS).map(([name, label]) =>
    h("a", { href: href(name), "data-section": name }, icon(name), label),
  );
  const broker = h(
    "div.broker",
    h("span.dot"),
    h("div", h("strong.cut", session.brokerName), h("div.cut.muted", session.cluster)),
  );
  const outage = h("div.outage", { role: "status" });
  const main = h("main", { tabindex: -1 });
  const skip = h("button.button.skip", { onclick: () => main.focus() }, "Skip to the content");
  const menu = h("nav", { "aria-label": "Sections" }, links);

  onContact((answered) => {
    const text = "What is shown may be out of date. The console keeps trying.";
    broker.classList.toggle("away", !answered);
    patch(outage, !answered && notice("bad", "The broker does not answer", text));
  }, signal);

  return {
    elements: [
      skip,
      h("aside", brand(), broker, menu, footer(session)),
      h("div.content", outage, main),
    ],

    show(section, page) {
      for (const link of links) {
        link.ariaCurrent = link.dataset.section === section ? "page" : null;
      }
      const isFirst = !main.firstChild;
      fill(main, page);
      document.title = `${main.querySelector("h1").textContent} · ${session.brokerName} · Ramjet`;
      if (!isFirst) main.focus({ preventScroll: true });
      window.scrollTo(0, 0);
    },
  };
}
