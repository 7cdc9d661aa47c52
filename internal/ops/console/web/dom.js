// Elements are built from nodes and never from markup, so that text from a
// payload or an error stays text.

const SVG = "http://www.w3.org/2000/svg";

function build(element, classes, props, children) {
  if (props?.constructor !== Object) [props, children] = [{}, [props, ...children]];
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(props)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

/** h("td.number", {title}, ...children) makes an element. The attributes are optional. */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, props, children);
}

/** svg is h for drawings. */
export function svg(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, props, children);
}

/** fill replaces a parent's content. */
export const fill = (parent, ...children) => parent.replaceChildren(...present(children));

/**
 * patch is fill for live views. It changes only what differs, so that focus,
 * selection and scrolling outlive a refresh.
 */
export function patch(parent, ...children) {
  const next = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const old = [...parent.childNodes];
  next.forEach((node, i) => {
    if (!old[i]) parent.append(node);
    // A key stops a focused button from coming to mean another row's.
    else if (old[i].nodeName !== node.nodeName || old[i].dataset?.key !== node.dataset?.key) old[i].replaceWith(node);
    else if (node instanceof Text) old[i].data === node.data || (old[i].data = node.data);
    else patchElement(old[i], node);
  });
  for (const extra of old.slice(next.length)) extra.remove();
}

function patchElement(old, next) {
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = next.onclick;
  patch(old, ...next.childNodes);
}
