// Routes live in the URL's fragment, as in #/topic?name=orders.

import { query } from "./api.js";

export function href(name, params = {}) {
  return `#/${name}${query(params)}`;
}

export function currentRoute() {
  const [, name, search] = location.hash.match(/^#?\/?([^?]*)(.*)$/);
  return { name: name || "overview", params: Object.fromEntries(new URLSearchParams(search)) };
}

/** Notes a page's state in its URL, without loading the page again. */
export function remember(params) {
  history.replaceState(null, "", href(currentRoute().name, params));
}
