// Searching a BCN, and comparing its groups of documents.

const HITS_AT_ONCE = 20;
const EXAMPLE_TARGETS = 6;
// The width of a bar of log-odds. It has 0 in its middle.
const ODDS_WIDTH = 130;

// The state may name a layer that only the run has.
function bcnLayer({ bcn }, state) {
  return bcn.layers.find(({ layer }) => layer === state.layer) ?? bcn.layers.at(-1);
}

function bcnQuestion(run, state) {
  return { layer: bcnLayer(run, state).layer, suggestions: Boolean(state.suggestions) };
}

function bcnControls(run, change, ...own) {
  const layers = layerControl(run.bcn, change);
  return present([
    { element: layers.element, show: (state) => layers.show(bcnLayer(run, state)) },
    own,
    !run.bcn.isFromPack && switchControl("suggestions", "Model-labelled too", change),
  ]);
}

function noBcnView() {
  const element = html("section", {}, invitationView(withCode(
    "A BCN is a large corpus in which each word has been given its concept and labels. To make one from this run, run " +
    "`lc-ray bcn train RUN` and then `lc-ray bcn build RUN CORPUS -o bcn`. Then `lc-ray serve bcn` opens it here.")));
  return { element, show() {} };
}

function piecesView(pieces) {
  return pieces.map(([text, isMarked]) => (isMarked ? html("mark", {}, text) : text));
}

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

// A log-odds with its interval, on a bar from -reach to reach.
function oddsView({ log_odds: odds, low, high }, reach) {
  const across = (value) => (ODDS_WIDTH / 2) * (1 + Math.max(-1, Math.min(1, value / reach)));
  return [
    html("b", {}, signed(odds)), html("small", { class: "muted" }, ` ${low.toFixed(1)} to ${high.toFixed(1)}`),
    svg("svg", { class: "odds", width: ODDS_WIDTH, height: 14, "aria-hidden": "true" },
      svg("path", { class: "axis", d: `M0 7H${ODDS_WIDTH}M${across(0)} 0V14` }),
      svg("path", { d: `M${across(low)} 7H${across(high)}` }),
      svg("circle", { cx: across(odds), cy: 7, r: 3 })),
  ];
}

// A concept goes by its words in the group, which may be others than those that it was named after.
function differenceName(row) {
  return row.label ?? (row.words.join(", ") || row.name);
}

function differenceLink(row, state) {
  const sought = row.label ?? `#${row.concept} ${row.name}`;
  return html("a", { href: fragment({ ...state, view: "search", sought }), title: "Search the whole BCN for this" }, html("bdi", {}, differenceName(row)));
}

function differencesTable(heading, rows, reach, unit, state) {
  const perThousand = (share) => String(Number((1000 * share).toPrecision(2)));
  return rows.length > 0 && tableOf([heading, "Here and elsewhere", "Log-odds", "Examples"], rows.map((row) => [
    [differenceLink(row, state), html("small", { class: "muted below" }, html("bdi", {},
      row.label ? row.words.join(", ") : [`#${row.concept}`, ...row.labels].join(" · ")))],
    [`${perThousand(row.share)} in 1,000 ${unit}s, against ${perThousand(row.rest_share)}`,
      html("small", { class: "muted below" }, `in ${number(row.documents)} and ${number(row.rest_documents)} documents`)],
    oddsView(row, reach),
    html("ul", { class: "sentences" }, row.examples.map((pieces) => html("li", { dir: "auto" }, piecesView(pieces)))),
  ]));
}

// With more than two groups, some can be ticked and compared among themselves.
function groupsView({ groups }, state, go) {
  const boxes = groups.map(({ group }) => html("input", { type: "checkbox", value: group, onchange: arm }));
  const ticked = () => boxes.filter((box) => box.checked).map((box) => box.value);
  const only = button("Compare only the ticked groups", () => go({ ...state, groups: JSON.stringify(ticked()) }), { disabled: true });

  function arm() {
    only.disabled = ticked().length < 2;
  }

  return html("div", { class: "groups" },
    tableOf(["Group", "Documents", "Words", "Words with a concept", "Concepts that are commoner", "And rarer"], groups.map((row, i) => [
      html("label", { class: "switch" }, groups.length > 2 && boxes[i], html("bdi", {}, row.group)),
      number(row.documents), number(row.words), percent(row.with_concept), number(row.commoner_concepts), number(row.rarer_concepts),
    ])),
    html("p", { class: "buttons" }, groups.length > 2 && only, state.groups && html("a", { href: fragment({ ...state, groups: "" }) }, "Compare all groups")));
}

function comparisonView(found, run, state, go) {
  const shown = [...found.labels, ...found.concepts];
  // Punctuation makes a poor example in a sentence.
  const first = shown.find((row) => /\p{L}/u.test(differenceName(row)));
  const unit = run.bcn.unit === "sentence" ? "sentence" : "word";
  const reach = Math.ceil(Math.max(0, ...shown.map((row) => Math.abs(row.log_odds))) + 0.5);
  const counts = `${number(found.differing_concepts)} of the ${plural(bcnLayer(run, state).k, "concept")} and ${plural(found.differing_labels, "label")}`;

  function groupView({ group }) {
    const own = (rows) => rows.filter((row) => row.group === group);
    return own(shown).length > 0 && partView([found.groups.length === 2 ? "Commoner in " : "What sets apart ", html("bdi", {}, group)],
      differencesTable("Label", own(found.labels), reach, unit, state),
      differencesTable("Concept", own(found.concepts), reach, unit, state));
  }

  return [
    shown.length > 0
      ? answerView(`${counts} differ by ${found.by}.`, first && [
        ` For example, the ${first.label ? "label" : "concept of"} `, differenceLink(first, state),
        ` is ${first.log_odds > 0 ? "commoner" : "rarer"} in `, quoted(first.group), ".",
      ])
      : answerView(`No concept or label differs by ${found.by} beyond chance.`),
    groupsView(found, state, go),
    found.groups.map(groupView),
    html("p", { class: "muted footnote" },
      "Each group is set against all the others, and its first differences are listed. A log-odds of +0.7 is about twice as common, and +2.3 ten times. ",
      `The line is its 95% interval, with the document as the unit. Of what differs, at most ${percent(found.fdr)} is expected to do so by chance. `,
      withCode("For every figure, run `lc-ray bcn diff BCN --by COLUMN -o DIR`.")),
  ];
}

// An address that was edited by hand may not hold a list.
function groupsIn({ groups }) {
  try {
    return [JSON.parse(groups)].flat().map(String);
  } catch {
    return [];
  }
}

function bcnCompareView(source, run, go) {
  if (!run.bcn) return noBcnView();
  const ways = [...(run.bcn.files > 1 ? ["file"] : []), ...run.bcn.columns.map((column) => column.replace(/^corpus_/, ""))];
  const options = [["", "Choose what to compare by"], ...ways.map((way) => [way, `By ${way}`])];
  return loadedView(go, {
    keys: ["layer", "by", "groups", "suggestions"],
    controls: (change) => bcnControls(run, change, choiceControl("by", "Compare by", options, (changes) => change({ ...changes, groups: "" }))),
    load: (state) => ways.includes(state.by) && compute("bcn/compare", { ...bcnQuestion(run, state), by: state.by, groups: groupsIn(state) }),
    draw(found, state) {
      if (found) return comparisonView(found, run, state, go);
      if (!ways.length) return emptyView("This BCN has one file, and no column such as a year, so it has no groups to compare.");
      return invitationView("See which concepts and labels one file, source or year has more of than the others. This reads the whole BCN.",
        ways.map((by) => [`By ${by}`, fragment({ ...state, by })]));
    },
  });
}
