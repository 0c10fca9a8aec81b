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
  return element;
}

const present = (value) => value !== false && value !== undefined && value !== null;

const nodes = (children) =>
  children.flat(Infinity).filter(present).map((child) => (child instanceof Node ? child : new Text(printable(child))));

// patch gives an element new children. It reuses the old ones, so that focus, selection and
// scrolling outlast a refresh.
export function patch(parent, children) {
  const wanted = nodes(children);
  const ids = new Set(wanted.map((node) => node.id));
  for (const old of [...parent.children]) {
    if (old.id && !ids.has(old.id)) old.remove();
  }
  wanted.forEach((node, at) => {
    const old = parent.childNodes[at];
    if (old?.nodeName === node.nodeName && old.id === node.id) update(old, node);
    else if (old && !old.id && !node.id) old.replaceWith(node);
    else parent.insertBefore(node, old ?? null);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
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
  if (old instanceof HTMLInputElement && old !== document.activeElement) old.value = node.value;
  if (old.draw) old.draw();
  else patch(old, [...node.childNodes]);
}
