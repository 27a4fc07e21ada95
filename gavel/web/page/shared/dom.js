// Views are functions from data to nodes. A string only ever becomes a text node.

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = ["onclick", "oninput", "onsubmit", "onkeydown"];
const STATE = ["value", "checked"];

/** `h("a.chip.quiet", {href}, "text")`. The object of attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) node.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (STATE.includes(name)) node.state = [name, value];
    else if (name === "style")
      for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else if (name.startsWith("aria-") && value != null) node.setAttribute(name, value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  for (const child of nodes(children)) node.append(child);
  if (node.state) node[node.state[0]] = node.state[1];
  return node;
}

class Fixed extends HTMLElement {
  connectedCallback() {
    if (!this.hasChildNodes()) this.append(...nodes([this.make()]));
  }
}
customElements.define("fixed-part", Fixed);

/** What is slow to make. `make` is called again only when one of `inputs` has changed. */
export const fixed = (inputs, make) => Object.assign(new Fixed(), { inputs, make });

// An absent child keeps its place, so that its coming and going does not shift its siblings.
function nodes(children) {
  return children
    .flat(Infinity)
    .map((child) =>
      child instanceof Node ? child : new Text(child === false ? "" : (child ?? "")),
    );
}

/** Makes `parent` hold these children, and keeps focus, scrolling, selection and typed text. */
export function patch(parent, ...children) {
  const old = [...parent.childNodes];
  const fresh = nodes(children);
  const [was, is] = [placesOf(old), placesOf(fresh)];
  let at = 0;
  for (const node of fresh) {
    // A child with a `data-key` stays the same node while those before it come and go.
    const place = was.get(keyOf(node));
    while (at < place) old[at++].remove();
    if (!old[at]) parent.append(node);
    else if (at !== place && is.has(keyOf(old[at]))) old[at].before(node);
    else update(old[at++], node);
  }
  for (const node of old.slice(at)) node.remove();
}

const keyOf = (node) => node.dataset?.key;
const placesOf = (all) =>
  new Map(all.flatMap((node, at) => (keyOf(node) === undefined ? [] : [[keyOf(node), at]])));

function update(old, fresh) {
  if (old.nodeName !== fresh.nodeName || keyOf(old) !== keyOf(fresh)) {
    old.replaceWith(fresh);
  } else if (old instanceof Fixed) {
    if (fresh.inputs.some((input, at) => input !== old.inputs[at])) old.replaceWith(fresh);
  } else if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else {
    for (const name of old.getAttributeNames()) {
      if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (name === "open" || old.getAttribute(name) === value) continue;
      // The content security policy forbids the attribute, but not the object model.
      if (name === "style") old.style.cssText = value;
      else old.setAttribute(name, value);
    }
    for (const name of HANDLERS) if (old[name] !== fresh[name]) old[name] = fresh[name];
    patch(old, [...fresh.childNodes]);
    const [name, value] = fresh.state ?? [];
    if (name && old[name] !== value) old[name] = value;
  }
}
