// Searching a BCN for a label, a concept or an example.

const HITS_AT_ONCE = 20;
const EXAMPLE_TARGETS = 6;

// Links to a concept's page, if the run that is served still has the concepts that the BCN was built with.
function bcnConceptLink(run, state, concept) {
  const { layer, clustering } = bcnLayer(run, state);
  const isTheSame = run.bcn.isOfThisRun && run.layers.some((row) => row.layer === layer && row.clustering === clustering);
  return isTheSame && html("a", { href: conceptLink({ concept }, { ...state, layer, k: null }) }, "See the concept");
}

function hitView({ marked, score, source, line, columns }) {
  const values = Object.entries(columns).filter(([, value]) => value).map(([name, value]) => ` · ${name}: ${value}`);
  return html("li", {},
    html("p", { dir: "auto" }, piecesView(marked)),
    html("small", { class: "muted" }, `score ${score.toFixed(2)} · `, html("bdi", {}, source), `, line ${number(line)}`, values));
}

function hitsView(found, run, state) {
  const { hits, rows, target } = found;
  const sought = html("b", {}, html("bdi", {}, target));
  if (!hits.length) return answerView("Nothing in this BCN matches ", found.kind !== "like" && "the ", sought, ".");
  const list = html("ol", { class: "sentences hits" }, hits.slice(0, HITS_AT_ONCE).map(hitView));
  const askFrom = async (offset) => ({ total: hits.length, items: hits.slice(offset, offset + HITS_AT_ONCE) });
  const append = (more) => list.append(...more.map(hitView));
  return [
    answerView(`The best ${plural(hits.length, rows.slice(0, -1))} for `, found.kind !== "like" && "the ", sought, ". ",
      found.concept !== null && bcnConceptLink(run, state, found.concept)),
    html("p", { class: "muted" },
      found.kind === "like"
        ? "The score, up to 1, says how alike the marked words are to your example, by their concepts."
        : "The score adds up the confidences of the marked words, and allows for the text’s length. So the densest texts lead, mistakes included.",
      found.kind === "label" && found.makers.length > 0 && ` Labels here are ${found.makers.join("; ")}.`),
    list,
    showMore({ text: "Show more", className: "more", shown: HITS_AT_ONCE, total: hits.length, askFrom, append }),
  ];
}

function searchInvitation({ labels, concepts }, { bcn }, state) {
  const specific = labels.filter((label) => label.split(":").length === 3);
  const offered = specific.length ? specific : labels;
  const step = Math.ceil(offered.length / (EXAMPLE_TARGETS - 2));
  const example = bcn.unit === "sentence" ? "We flew to Oslo." : "We flew to [[Oslo]].";
  const examples = [...offered.filter((_, i) => i % step === 0), `#0 ${concepts[0]}`, example];
  return invitationView(
    `Search the ${plural(bcn.sentences, "sentence")} of this BCN for a label, a concept or an example. The field offers ` +
    "labels and concepts as you type. Any other text is an example, in which you may [[mark]] a word. It waits for the model to load.",
    examples.map((sought) => [sought, fragment({ ...state, sought })]));
}

function bcnSearchView(source, run, go) {
  if (!run.bcn) return noBcnView();
  const offers = html("datalist", { id: "bcn-targets" });
  const input = html("input", {
    type: "search", name: "sought", list: "bcn-targets", autocomplete: "off", spellcheck: "false",
    placeholder: "A label, a concept or an example, then Enter", "aria-label": "What to search for",
  });
  const field = { element: input, show: (state) => (input.value = state.sought) };
  return loadedView(go, {
    keys: ["layer", "sought", "rows", "suggestions"],
    controls: (change) => bcnControls(run, change,
      formControl([field], "Search", change),
      choiceControl("rows", "What to rank", [["sentences", "Sentences"], ["documents", "Documents"]], change),
      { element: offers, show() {} }),
    async load(state) {
      const asked = bcnQuestion(run, state);
      const targets = await ask("bcn/targets", asked);
      const values = [...targets.labels, ...targets.concepts.map((name, concept) => `#${concept} ${name}`)];
      fill(offers, values.map((value) => html("option", { value })));
      if (!state.sought.trim()) return targets;
      return { ...targets, ...await compute("bcn/search", { ...asked, sought: state.sought, rows: state.rows }) };
    },
    sequence: () => [],
    draw: (found, state) => (found.hits ? hitsView(found, run, state) : searchInvitation(found, run, state)),
  });
}
