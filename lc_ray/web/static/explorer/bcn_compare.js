// Comparing a BCN's groups of documents.

// The width of a bar of log-odds. It has 0 in its middle.
const ODDS_WIDTH = 130;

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
