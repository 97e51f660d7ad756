// Makes and updates elements. Strings become text nodes here, and nothing parses markup.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path", "rect"]);

// Controls, other than tabs and line ends, and what is invisible or reorders its neighbours.
const HIDDEN = /(?![\t\n]|\r\n)[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu;

/** Spells out the characters that would hide, or disguise the text around them. */
export function visible(text) {
  return text.replace(HIDDEN, (character) => {
    const code = character.codePointAt(0).toString(16).toUpperCase();
    return `‹U+${code.padStart(4, "0")}›`;
  });
}

/** Arrays are flattened, and what is neither a node, a number nor some text is left out. */
function toNodes(content) {
  return [content]
    .flat(Infinity)
    .filter((item) => item || item === 0)
    .map((item) => (item instanceof Node ? item : new Text(visible(String(item)))));
}

/**
 * h("a.button", { href }, "Text") makes an element. The attributes are optional; a function among
 * them is an event's handler.
 * @param {string} selector A tag and its classes.
 * @returns {HTMLElement}
 */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS(SVG, tag)
    : document.createElement(tag);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  if (classes.length) element.classList.add(...classes);
  for (const node of toNodes(content)) element.append(node);
  return element;
}

/** Replaces the children of `parent`. */
export function fill(parent, ...content) {
  parent.replaceChildren(...toNodes(content));
}

/**
 * Makes the children of `parent` look like `content`, touching only what differs, so that focus,
 * selection and scrolling outlive a refresh. Elements are matched by data-key, or else in order.
 */
export function patch(parent, ...content) {
  const spares = Map.groupBy([...parent.childNodes].reverse(), identity);
  const wanted = toNodes(content).map((fresh) => {
    const old = spares.get(identity(fresh))?.pop();
    return old ? update(old, fresh) : fresh;
  });
  for (const unused of [...spares.values()].flat()) unused.remove();

  // Moving an element takes its focus away, so the others move around the one that has it.
  const focused = wanted.findIndex((node) => node.contains(document.activeElement));
  let next = parent.firstChild;
  wanted.forEach((node, position) => {
    if (node === next || (position === focused && node.parentNode === parent)) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  });
}

function identity(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
  if (old instanceof HTMLInputElement) old.checked = fresh.checked;
  patch(old, [...fresh.childNodes]);
  return old;
}
