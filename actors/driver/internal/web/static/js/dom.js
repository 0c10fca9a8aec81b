// Builds elements and patches the page. Strings only ever become text nodes, never markup.

const svgTags = new Set(["svg", "path"]);

// Control characters and those that reorder text are shown as escapes.
const unprintable = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export function printable(text) {
  return String(text).replace(unprintable, (character) => {
    const code = character.charCodeAt(0);
    return code > 0xff ? `\\u${code.toString(16)}` : `\\x${code.toString(16).padStart(2, "0")}`;
  });
}

// h("a.pill", {href}, ...children). The attributes may be left out. Two are special: style is an
// object, and model is handed to the element as it is. Children that are false or missing are skipped.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  const { style = {}, model, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) element.setAttribute(name, value);
  }
  for (const name of classes.filter(Boolean)) element.classList.add(name);
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.model = model;
  element.append(...nodes(children));
  showValue(element);
  return element;
}

const present = (value) => value !== false && value !== undefined && value !== null;

const nodes = (children) =>
  children.flat(Infinity).filter(present).map((child) => (child instanceof Node ? child : new Text(printable(child))));

const keyOf = (node) => node?.id || node?.dataset?.key;

// patch gives an element new children. It reuses the old ones, so that focus, selection and scrolling
// outlast a refresh. A child with an id or a data-key is only ever reused for one with the same.
export function patch(parent, children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.children].filter(keyOf)) {
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  wanted.forEach((node, at) => {
    const occupant = () => parent.childNodes[at];
    const old = keyOf(node) ? keyed.get(keyOf(node)) : !keyOf(occupant()) && occupant();
    keyed.delete(keyOf(node));
    if (old?.nodeName !== node.nodeName) {
      if (old) old.remove();
      parent.insertBefore(node, occupant() ?? null);
      return;
    }
    while (old !== occupant() && !keyOf(occupant())) occupant().remove();
    if (old !== occupant()) move(old, occupant());
    update(old, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function move(element, before) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  before.before(element);
  if (focused) focused.focus({ preventScroll: true });
}

// A field shows its model's value. Spaces around what is being typed are left alone.
function showValue(field) {
  const value = field.model?.value;
  if (value !== undefined && field.value.trim() !== value) field.value = value;
}

function update(old, node) {
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy refuses style as an attribute.
    if (name === "style") old.style.cssText = node.style.cssText;
    else old.setAttribute(name, value);
  }
  old.model = node.model;
  if (old.draw) old.draw();
  else patch(old, [...node.childNodes]);
  showValue(old);
  old.patched?.();
}
