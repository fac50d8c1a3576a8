// The controls above a view.

// A control has an element, and show(state). It calls change(changes, {replace}) when the reader uses it.
function layerControl(run, change) {
  const inputs = run.layers.map(({ layer }) =>
    html("input", { type: "radio", value: layer, name: "layer", onchange: () => change({ layer }) }));
  return {
    // A form of its own keeps these apart from another view's.
    element: html("form", { class: "layers", role: "radiogroup", "aria-label": "Layer" },
      html("span", { class: "muted" }, "Layer"),
      inputs.map((input) => html("label", {}, input, html("span", {}, input.value)))),
    show: (state) => inputs.forEach((input) => (input.checked = Number(input.value) === state.layer)),
  };
}

function searchControl(name, label, change) {
  const element = html("input", {
    type: "search",
    name,
    placeholder: `${label} (press /)`,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    autocomplete: "off",
    spellcheck: "false",
    oninput: () => change({ [name]: element.value }, { replace: true }),
  });
  return { element, show: (state) => element.value !== state[name] && (element.value = state[name]) };
}

function choiceControl(name, label, options, change) {
  const element = html("select", { name, "aria-label": label, onchange: () => change({ [name]: element.value }) },
    options.map(([value, text]) => html("option", { value }, text)));
  return { element, show: (state) => (element.value = state[name]) };
}

function kControl(run, change) {
  const input = html("input", { type: "number", name: "k", min: 1, onchange: choose });
  const fault = html("span", { class: "fault", role: "alert" });
  const element = html("label", { class: "k", title: "Cut the tree into another number of concepts" },
    html("span", { class: "muted" }, "K"), input, fault);
  let row = null;

  // An empty box goes back to the run's own K.
  function choose() {
    const isEmpty = input.value === "" && !input.validity.badInput;
    const problem = isEmpty ? null : faultOfK(input.value, row);
    fill(fault, problem);
    input.setAttribute("aria-invalid", String(problem !== null));
    if (isEmpty) input.value = row.k;
    if (!problem) change({ k: Number(input.value) === row.k ? null : Number(input.value) });
  }

  return {
    element,
    show(state) {
      row = layerRow(run, state);
      Object.assign(input, { value: state.k ?? row.k, max: row.mostK });
      input.removeAttribute("aria-invalid");
      fill(fault);
      element.hidden = !row.mostK;
    },
  };
}
