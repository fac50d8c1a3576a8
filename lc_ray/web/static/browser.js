// The list of concepts. Cards are built a page at a time, so a large layer costs nothing.

const PAGE = 24;
const LONGEST_PAGE = 200;

// go(state, {replace}) moves to another state; show(state) is then called with it.
function conceptBrowser(source, run, go) {
  let state = null;
  // How many cards each list has had, so that a reader who comes back to one finds it as long as it was.
  const lengths = new Map();
  const keyOf = ({ layer, k, q, filter, sort }) => JSON.stringify([layer, k, q, filter, sort]);
  const change = (changes, options) => go({ ...state, concept: null, node: null, ...changes }, options);

  const search = searchControl("q", run.served ? "Word, tag, label or #" : "Word, tag or #", change);
  const controls = present([
    layerControl(run, change),
    search,
    choiceControl("filter", "Show", filtersOf(run), change),
    choiceControl("sort", "Sort by", sortsOf(run), change),
    run.served && kControl(run, change),
  ]);
  const body = region(html("div", { class: "body" }));
  const element = html("section", { id: "concepts", tabindex: "-1", "aria-labelledby": "concepts-title" },
    html("h2", { id: "concepts-title" }, "The concepts"),
    html("div", { class: "controls" }, controls.map((control) => control.element)),
    body.element);

  async function firstPages(asked) {
    const wanted = lengths.get(keyOf(asked)) ?? PAGE;
    const found = await source.concepts(asked, 0, Math.min(wanted, LONGEST_PAGE));
    while (found.concepts.length < Math.min(wanted, found.total)) {
      const shown = found.concepts.length;
      const page = await source.concepts(asked, shown, Math.min(wanted - shown, LONGEST_PAGE));
      if (!page.concepts.length) break;
      found.concepts.push(...page.concepts);
    }
    return found;
  }

  function listView({ total, concepts, labels, notes = [] }, asked) {
    const cards = html("div", { class: "cards" }, concepts.map((concept) => conceptCard(concept, asked)));

    async function askFrom(offset) {
      const page = await source.concepts(asked, offset, PAGE);
      return { total: page.total, items: page.concepts };
    }

    function append(more) {
      const added = more.map((concept) => conceptCard(concept, asked));
      cards.append(...added);
      lengths.set(keyOf(asked), cards.children.length);
      added[0]?.focus({ preventScroll: true });
    }

    return [
      notes.map((note) => noteView(note)),
      statusView(run, asked, total),
      total ? cards : noMatchView(run, asked, labels),
      showMore({ text: "Show more", className: "more", shown: concepts.length, total, askFrom, append }),
    ];
  }

  function reload() {
    const asked = state;
    return body.load(() => firstPages(asked), (found) => listView(found, asked));
  }

  async function show(next, afresh = false) {
    // Opening a concept leaves the list as it is, with the reader's place and focus.
    if (!afresh && state && keyOf(state) === keyOf(next) && !body.hasFailed()) return;
    state = next;
    for (const control of controls) control.show(state);
    await reload();
  }

  return { element, show, reload, search: search.element };
}

function statusView(run, state, total) {
  const row = layerRow(run, state);
  const k = state.k ?? row.k;
  return html("p", { class: "status muted", role: "status" },
    html("b", {}, total < k && `${number(total)} of `, plural(k, "concept")),
    ` at layer ${row.layer}. `,
    row.listed < k && `This file has ${number(row.listed)} of them. `,
    state.k === null
      ? `In this layer, ${number(row.large)} with over 1,000 occurrences and ${number(row.narrow)} with under 5 word types.`
      : [withCode(`This is a trial, without labels or stability. \`lc-ray run -o RUN -k ${k}\` makes it the run’s. `),
        html("a", { href: fragment({ ...state, k: null, concept: null, node: null }) }, `Back to ${number(row.k)}`)]);
}
