// Building elements and formatting numbers. Strings only ever become text nodes, so a word is never markup.

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The content security policy forbids style attributes but allows the style object.
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

function html(name, attributes = {}, ...children) {
  return build(document.createElement(name), attributes, children);
}

function svg(name, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

function fill(element, ...children) {
  element.replaceChildren(...present(children));
}

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

function number(value) {
  return NUMBERS.format(value);
}

function percent(share) {
  return `${Math.round(share * 100)}%`;
}

function plural(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

// Commands come between backticks, as in the terminal.
function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? html("code", {}, part) : part));
}

function noteView(text, ...more) {
  return html("p", { class: "note", role: "note" }, withCode(text), more);
}

function emptyView(...children) {
  return html("p", { class: "empty muted" }, children);
}

function button(text, onclick, attributes = {}) {
  return html("button", { type: "button", onclick, ...attributes }, text);
}
