// The list of concepts and its controls. Cards are built a page at a time, so a large layer costs nothing.

const PAGE = 24;

// go(state, {replace}) moves to another state; show(state) is then called with it.
function conceptBrowser(source, run, go) {
  let state = null;
  const change = (changes, options) => go({ ...state, concept: null, ...changes }, options);

  const choice = (name, label, options) =>
    html("select", { name, "aria-label": label, onchange: (event) => change({ [name]: event.target.value }) },
      options.map(([value, text]) => html("option", { value }, text)));
  const layers = run.layers.map(({ layer }) =>
    html("input", { type: "radio", name: "layer", value: layer, onchange: () => change({ layer }) }));
  const search = html("input", {
    type: "search",
    name: "q",
    placeholder: "Search words and tags (press /)",
    "aria-label": "Search words and tags",
    "aria-keyshortcuts": "/",
    autocomplete: "off",
    spellcheck: "false",
    oninput: () => change({ q: search.value }, { replace: true }),
  });
  const filter = choice("filter", "Show", filtersOf(run));
  const sort = choice("sort", "Sort by", sortsOf(run));
  const status = html("p", { class: "status muted", role: "status" });
  const cards = html("div", { class: "cards" });
  const more = html("button", { type: "button", class: "more", onclick: showMore }, "Show more");

  const element = html("section", { id: "concepts", tabindex: "-1", "aria-labelledby": "concepts-title" },
    html("h2", { id: "concepts-title" }, "The concepts"),
    html("div", { class: "controls" },
      html("div", { class: "layers", role: "radiogroup", "aria-label": "Layer" },
        html("span", { class: "muted" }, "Layer"),
        layers.map((input) => html("label", {}, input, html("span", {}, input.value)))),
      search, filter, sort),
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

  async function show(next) {
    // Opening a concept leaves the list as it is, with the reader's place and focus.
    if (state && ["layer", "q", "filter", "sort"].every((name) => state[name] === next[name])) return;
    state = next;
    for (const input of layers) input.checked = Number(input.value) === state.layer;
    if (search.value !== state.q) search.value = state.q;
    filter.value = state.filter;
    sort.value = state.sort;

    const loaded = await load(0);
    if (!loaded) return;
    const row = run.layers.find(({ layer }) => layer === state.layer);
    fill(status,
      html("b", {}, loaded.total < row.k && `${number(loaded.total)} of `, plural(row.k, "concept")),
      ` at layer ${row.layer}. In this layer, ${number(row.large)} with over 1,000 occurrences`,
      ` and ${number(row.narrow)} with under 5 word types.`);
    fill(cards, loaded.total ? loaded.page : html("p", { class: "empty muted" },
      "No concept matches.", state.q && " The search covers each concept’s tags and its most frequent words."));
  }

  return { element, show, search };
}
