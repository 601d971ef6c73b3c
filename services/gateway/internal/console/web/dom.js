// Builds the page from nodes. A string is only ever text: nothing here parses markup.

// Control characters and those that reorder text are shown by their codes, so that a command reads as it runs.
const unseen = /[\u0000-\u0008\u000b\u000c\u000e-\u001f\u007f-\u009f\u202a-\u202e\u2066-\u2069]|\r(?!\n)/g;
export const visible = (text) => String(text).replace(unseen, (c) => {
  const code = c.charCodeAt(0).toString(16);
  return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
});

const nodes = (children) => children.flat(Infinity)
  .filter((child) => child || child === 0).map((child) => (child instanceof Node ? child : visible(child)));

export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
  return element;
}

function build(element, classes, children) {
  const props = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(props)) {
    if (name === "style") Object.entries(value).forEach(([key, setting]) => element.style.setProperty(key, setting));
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  element.classList.add(...classes.filter(Boolean));
  return fill(element, children);
}

/** h("a.button", {href}, ...children). The properties may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

/** Returns a function that redraws an element only when its data has changed, which spares selections and half-typed text. */
export function redrawer(element, draw) {
  let last;
  return (data) => {
    const now = JSON.stringify(data);
    if (now !== last) fill(element, draw(data));
    last = now;
  };
}

/** A scrolling list that builds only the rows in view. */
export function longList(rowHeight, drawRow) {
  const rows = h(".rows");
  const element = h(".long-list", { onscroll: () => draw(false) }, rows);
  let items = [];
  let drawn;
  function draw(changed) {
    const batch = 20;
    const first = Math.max(0, Math.floor(element.scrollTop / rowHeight / batch - 1) * batch);
    if (!changed && first === drawn) return;
    drawn = first;
    const shown = items.slice(first, first + Math.ceil(innerHeight / rowHeight) + 3 * batch);
    rows.style.cssText = `height:${items.length * rowHeight}px;padding-top:${first * rowHeight}px;--row:${rowHeight}px`;
    fill(rows, shown.map(drawRow));
  }
  return {
    element,
    show(all) { items = all; draw(true); },
    reveal(index) {
      const top = index * rowHeight;
      element.scrollTop = Math.min(top, Math.max(element.scrollTop, top + rowHeight - element.clientHeight));
      draw(false);
    },
  };
}
