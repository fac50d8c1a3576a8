// The list of concepts and its controls. Cards are built a page at a time, so a large layer costs nothing.

const PAGE = 24;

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
    maxlength: 300,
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
  const input = html("input", { type: "number", name: "k", min: 1, onchange: () => change({ k: input.value || null }) });
  const element = html("label", { class: "k", title: "Cut the tree into another number of concepts" },
    html("span", { class: "muted" }, "K"), input);
  return {
    element,
    show(state) {
      const row = run.layers.find(({ layer }) => layer === state.layer);
      Object.assign(input, { value: state.k ?? row.k, max: row.mostK });
      element.hidden = !row.mostK;
    },
  };
}

// go(state, {replace}) moves to another state; show(state) is then called with it.
function conceptBrowser(source, run, go) {
  let state = null;
  const change = (changes, options) => go({ ...state, concept: null, node: null, ...changes }, options);

  const search = searchControl("q", run.served ? "Word, tag or label" : "Search words and tags", change);
  const controls = present([
    layerControl(run, change),
    search,
    choiceControl("filter", "Show", filtersOf(run), change),
    choiceControl("sort", "Sort by", sortsOf(run), change),
    run.served && kControl(run, change),
  ]);
  const status = html("p", { class: "status muted", role: "status" });
  const cards = html("div", { class: "cards" });
  const more = html("button", { type: "button", class: "more", onclick: showMore }, "Show more");

  const element = html("section", { id: "concepts", tabindex: "-1", "aria-labelledby": "concepts-title" },
    html("h2", { id: "concepts-title" }, "The concepts"),
    html("div", { class: "controls" }, controls.map((control) => control.element)),
    status, cards, more);

  // Returns null if the state moved on while the source was answering.
  async function load(offset) {
    const asked = state;
    const { total, concepts } = await source.concepts(asked, offset, PAGE);
    if (asked !== state) return null;
    more.hidden = offset + concepts.length >= total;
    return { total, page: concepts.map((concept) => conceptCard(concept, asked)) };
  }

  async function showMore() {
    const loaded = await load(cards.children.length);
    if (!loaded) return;
    cards.append(...loaded.page);
    loaded.page[0]?.focus({ preventScroll: true });
  }

  async function show(next, afresh = false) {
    // Opening a concept leaves the list as it is, with the reader's place and focus.
    if (!afresh && state && ["layer", "k", "q", "filter", "sort"].every((name) => state[name] === next[name])) return;
    state = next;
    for (const control of controls) control.show(state);

    const loaded = await load(0);
    if (!loaded) return;
    const row = run.layers.find(({ layer }) => layer === state.layer);
    const k = state.k ?? row.k;
    fill(status,
      html("b", {}, loaded.total < k && `${number(loaded.total)} of `, plural(k, "concept")),
      ` at layer ${row.layer}. `,
      state.k === null
        ? `In this layer, ${number(row.large)} with over 1,000 occurrences and ${number(row.narrow)} with under 5 word types.`
        : ["This is a trial, without n-grams, unions or labels. ", html("code", {}, `lc-ray run -o RUN -k ${k}`),
          " makes it the run’s. ", html("a", { href: fragment({ ...state, k: null }) }, `Back to ${number(row.k)}`)]);
    fill(cards, loaded.total ? loaded.page : html("p", { class: "empty muted" },
      "No concept matches.", state.q && !run.served && " The search covers each concept’s tags and its most frequent words."));
  }

  return { element, show, search: search.element };
}
