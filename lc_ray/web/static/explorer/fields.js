// The controls into which a reader types a question.

// A field for text of any length, which may be pasted. Enter sends its form, unless lines are what it takes.
// Text that is typed but not yet sent stays, unless the state has moved to another.
function textField(name, label, placeholder, { takesLines = false } = {}) {
  const element = html("textarea", {
    name, rows: 1, placeholder, "aria-label": label, autocomplete: "off", spellcheck: "false", dir: "auto",
    onkeydown(event) {
      const isNewLine = event.shiftKey || (takesLines && !event.ctrlKey && !event.metaKey);
      if (event.key === "Escape") element.blur();
      if (event.key !== "Enter" || event.isComposing || isNewLine) return;
      event.preventDefault();
      element.form.requestSubmit();
    },
  });
  let lastSent = null;

  function show(state) {
    if (state[name] !== lastSent) element.value = state[name];
    lastSent = state[name];
  }

  return { element, show };
}

// A control that sends some fields together. Each field has an element with a name, and show(state).
function formControl(fields, action, change) {
  function onsubmit(event) {
    event.preventDefault();
    change(Object.fromEntries(fields.map(({ element }) => [element.name, element.value])));
  }

  return {
    element: html("form", { class: "wide", onsubmit }, fields.map(({ element }) => element), html("button", { class: "primary" }, action)),
    show: (state) => fields.forEach((field) => field.show(state)),
  };
}

function switchControl(name, label, change) {
  const input = html("input", { type: "checkbox", name, onchange: () => change({ [name]: input.checked ? "1" : "" }) });
  return { element: html("label", { class: "switch" }, input, label), show: (state) => (input.checked = Boolean(state[name])) };
}
