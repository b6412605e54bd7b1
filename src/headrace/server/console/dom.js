// Building and updating elements. A string is always text, so no document can become markup.

/**
 * An element, such as `h("a.chip", { href }, "text")`. The attributes are optional. Those that are
 * false or null are left out, and functions are event handlers.
 */
export function h(tag, ...content) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.classList.add(...classes);
  return filled(element, content);
}

export function svg(name, ...content) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", name), content);
}

/** Replace an element's children. */
export function show(element, ...children) {
  element.replaceChildren(...nodes(children));
}

/** As `show`, but in place, so that focus, hover and selection survive a refresh. */
export function patch(element, ...children) {
  const old = [...element.childNodes];
  const fresh = nodes(children);
  fresh.forEach((node, index) => (old[index] ? become(old[index], node) : element.append(node)));
  old.slice(fresh.length).forEach((node) => node.remove());
}

function become(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) {
    old.replaceWith(fresh);
  } else if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    old.onclick = fresh.onclick;
    patch(old, ...fresh.childNodes);
  }
}

function filled(element, content) {
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...nodes(content));
  return element;
}

// A child that is left out keeps its place as empty text, so that `patch` pairs the others rightly.
function nodes(children) {
  return children
    .flat(Infinity)
    .map((child) => (child instanceof Node ? child : new Text(child || "")));
}
