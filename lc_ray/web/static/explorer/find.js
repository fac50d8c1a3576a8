// From a list of words to the node of each layer's tree that fits it best, and whether two lists lie apart.

const MISSES_SHOWN = 15;
const EXAMPLE_WORDS = 4;
const EXAMPLE_LISTS = 3;

function pValueText(value) {
  return `p = ${value.toPrecision(1)}`;
}

// Where the tree has no nodes of its own, the link is to the largest of the concepts that the node holds.
function fitLink(fit, state) {
  const isOfTree = fit.node !== null;
  const place = { layer: fit.layer, k: null, node: isOfTree ? fit.node : null, concept: isOfTree ? null : fit.concepts[0] };
  const link = html("a", { href: fragment({ ...state, ...place }) }, html("bdi", {}, fit.name));
  return [link, !isOfTree && fit.concepts.length > 1 && ` (${plural(fit.concepts.length, "concept")}; the link opens the largest)`];
}

function fitLead(best, title, state) {
  if (best.name === null) return answerView(`No cluster holds more than its share of ${title}.`);
  const figures = [` in layer ${best.layer}, which holds ${percent(best.recall)} of its occurrences`];
  return best.significant
    ? answerView(`The model groups ${title}: the best fit is `, fitLink(best, state), figures, ` and is beyond chance (${pValueText(best.p_value)}).`)
    : answerView(`Random words fit the tree as well as ${title} does (${pValueText(best.p_value)}). Its best fit is `, fitLink(best, state), figures, ".");
}

function fitsTable(fits, areExamples, state) {
  const precision = areExamples ? "How many of your words in it are marked" : "How much of it is listed";
  const reach = Math.max(...fits.flatMap((fit) => [fit.score, fit.chance_high])) || 1;
  const scoreBar = (fit) => html("span", { class: "score-bar" },
    html("span", { "--share": fit.score / reach, "--bar": fit.chance_high / reach }, html("i", { class: fit.significant ? null : "weak" })),
    html("b", {}, fit.score.toFixed(1)));
  const rows = fits.map((fit) => (fit.name === null
    ? [fit.layer, "None", "", "", "", scoreBar(fit), ""]
    : [fit.layer, fitLink(fit, state), number(fit.size), percent(fit.recall), percent(fit.precision), scoreBar(fit), fit.p_value.toPrecision(1)]));
  return html("figure", {},
    tableOf(["Layer", "Best cluster", "Occurrences", "How much of the list it holds", precision, "Score", "p"], rows),
    keyView([["bar", "score beyond chance"], ["bar weak", "within chance"], ["tick", "the score to beat, from random words"]]));
}

// onAdd(word) puts a word on the list. It is null for a list of examples.
function nearMissesView(misses, best, state, onAdd) {
  const own = (kind) => misses.filter((miss) => miss.kind === kind && miss.layer === best.layer).slice(0, MISSES_SHOWN);
  const counts = (miss) => `${number(miss.inside)} of its ${plural(miss.occurrences, "occurrence")} are in the cluster`;
  const senses = (miss) => html("a", { class: "tag", title: counts(miss), href: fragment({ view: "word", layer: best.layer, word: miss.word }) },
    html("bdi", {}, miss.word));
  const adder = (miss) => button(["+ ", html("bdi", {}, miss.word)], () => onAdd(miss.word), { class: "label", title: counts(miss) });
  const row = (title, kind, draw) => best[kind] > 0 && [
    html("h4", {}, title),
    html("p", { class: "tags" }, own(kind).map(draw), best[kind] > MISSES_SHOWN && html("span", { class: "others" }, `+${number(best[kind] - MISSES_SHOWN)} more`)),
  ];
  return [
    row(`Not listed, but in the best cluster${onAdd ? ": press one to add it" : ""}`, "unlisted", onAdd ? adder : senses),
    row("Listed, but mostly outside it", "missed", senses),
  ];
}

function separationView(rows) {
  const best = rows.toSorted((a, b) => b.significant - a.significant || b.accuracy - a.accuracy)[0];
  return [
    answerView(best.significant
      ? `The model tells the two lists apart, best in layer ${best.layer}: there ${percent(best.accuracy)} of a word’s nearest listed neighbours are from its own list, against ${percent(best.chance)} by chance.`
      : `These ${plural(best.units, best.unit)} don’t show that the model tells the two lists apart. At best, ${percent(best.accuracy)} of the nearest listed neighbours are from the same list, which chance could give (${pValueText(best.p_value)}).`),
    tableOf(["Layer", "Neighbours from the same list", "By chance", "p"], rows.map((row) => [
      row.layer, html(row.significant ? "b" : "span", {}, percent(row.accuracy)),
      `${percent(row.chance)} (${percent(row.chance_low)} to ${percent(row.chance_high)})`, row.p_value.toPrecision(1),
    ])),
  ];
}

function findingsView(found, state, go) {
  function listView({ list, words, occurrences }, i) {
    const field = state.words.trim() && i === 0 ? "words" : "against";
    const fits = found.fits.filter((fit) => fit.list === list);
    const best = fits.toSorted((a, b) => b.score - a.score)[0];
    const joiner = state[field].match(/\n|[,;] ?/)?.[0] ?? " ";
    const add = (word) => go({ ...state, concept: null, node: null, [field]: state[field].trim() + joiner + word });
    return [
      fitLead(best, found.lists.length > 1 ? list : "your list", state),
      html("p", { class: "muted" }, `The list has ${plural(words, "word")} with ${plural(occurrences, "occurrence")}. A cluster may be of any size, whatever the run’s K.`),
      fitsTable(fits, found.areExamples, state),
      nearMissesView(found.near_misses.filter((miss) => miss.list === list), best, state, found.areExamples ? null : add),
    ];
  }

  return [
    found.separation.length > 0 && separationView(found.separation),
    found.lists.map(listView),
    html("p", { class: "muted footnote" },
      `Chance comes from ${number(found.shuffles)} shuffles of words of like frequency, and allows for the search through all clusters and layers. `,
      "It doesn’t allow for trying many lists, or for adding the words that a cluster suggests. ",
      "Words that lie together may only share their spelling: to rule that out, give a second list that differs only in what you care about."),
  ];
}

function findView(source, run, go) {
  const lines = { takesLines: true };
  return loadedView(go, {
    keys: ["words", "against", "anycase"],
    controls: (change) => [
      formControl([
        textField("words", "List 1", "List 1: words, with commas or lines between", lines),
        textField("against", "List 2", "List 2, if you like, to set against it", lines),
      ], "Find", change),
      switchControl("anycase", "Any letter case", change),
    ],
    load({ layer, words, against, anycase }) {
      if (!words.trim() && !against.trim()) return ask("concepts", { layer }).then(({ concepts }) => ({ concepts }));
      return compute("find", { words, against, any_case: Boolean(anycase) });
    },
    sequence: () => [],
    draw(found, state) {
      if (!found.concepts) return findingsView(found, state, go);
      if (found.concepts[0].ofSentences) return emptyView("Find needs a run of words or phrases, and this one is of whole sentences.");
      const lists = found.concepts
        .map((concept) => concept.words.map(([word]) => word).filter((word) => /^\p{L}{4,}$/u.test(word)))
        .filter((words) => words.length >= EXAMPLE_WORDS)
        .slice(0, EXAMPLE_LISTS).map((words) => words.slice(0, EXAMPLE_WORDS).join(", "));
      return invitationView(
        "Has the model a concept that you suspect? Give a few of its words, and see the cluster of each layer that fits them best. " +
        "For one sense of a word, give a sentence a line with the word in [brackets]. Ctrl-Enter searches.",
        lists.map((words) => [words, fragment({ ...state, words })]));
    },
  });
}
