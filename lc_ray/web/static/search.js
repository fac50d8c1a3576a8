// Reading a search, and explaining one that finds nothing. lc_ray/explorer/search.py reads searches in the same way.

const MOST_PIECES = 6;

// Letter case doesn't count, nor an apostrophe's shape, nor how an accent is encoded. Turkish's İ and ı count as i.
function folded(text) {
  return text.normalize("NFC").replace(/[İı]/g, "i").normalize("NFD").toLowerCase().replaceAll("’", "'");
}

// The terms as they were typed. A name's commas are dropped, and "concept 7" means "#7".
function typedTerms(query) {
  const terms = query.normalize("NFC").replace(/\bconcept\s+#?(\d+)\b/gi, "#$1").split(/\s+/).filter(Boolean);
  return [...new Set(terms.map((term) => term.replace(/(.),$/, "$1")))];
}

function searchTerms(query) {
  return typedTerms(query).map(folded);
}

// How closely a word matches a typed term: 3 as it was typed, 2 in another letter case, 1 in part, or else 0.
function closeness(word, term) {
  if (word.normalize("NFC") === term) return 3;
  return folded(word) === folded(term) ? 2 : Number(folded(word).includes(folded(term)));
}

// Returns the function that tells how closely a word matches what the open view was asked for.
function soughtIn({ view, q, word }) {
  if (view === "word") return (own) => Number(own.normalize("NFC") === word.trim().normalize("NFC"));
  const terms = view === "concepts" || view === "map" ? typedTerms(q) : [];
  return (own) => Math.max(0, ...terms.map((term) => closeness(own, term)));
}

// The words that a term such as "don't" may have been split into, by Moses or in a treebank.
function piecesOf(text) {
  const pieces = [];
  for (const term of text.replaceAll("’", "'").split(/\s+/)) {
    const own = term.match(/'?[\p{L}\p{M}\p{N}]+|\S/gu) ?? [];
    if (own.length > 1) pieces.push(...own.filter((piece) => /[\p{L}\p{N}]/u.test(piece)));
    if (/.n't$/i.test(term)) pieces.push(term.slice(-3));
  }
  return [...new Set(pieces)].slice(0, MOST_PIECES);
}

// Says why some text may have found no word. linkTo(piece) gives the address that looks for a piece of it.
function wordHints(run, text, linkTo) {
  const pieces = piecesOf(text);
  const selection = new Map(run.facts).get("Words");
  return [
    pieces.length > 0 && [
      " Sentences are split into words at apostrophes and other punctuation. Try ",
      pieces.map((piece, i) => [i > 0 && " or ", html("a", { href: linkTo(piece), dir: "auto" }, piece)]), ".",
    ],
    selection && selection !== "every occurrence" && ` The run clustered only some of the corpus’s words (${selection}).`,
  ];
}

// `labels` are those that a half-typed one may be the beginning of.
function noMatchView(run, state, labels = []) {
  const query = state.q.trim();
  const isLabel = query.toLowerCase().startsWith("label:");
  return emptyView("No concept matches.",
    state.filter && [" A filter is on: ", html("a", { href: fragment({ ...state, filter: "" }) }, "take it off"), "."],
    labels.length > 0 && [" Labels that begin so: ", labels.map((label, i) =>
      [i > 0 && ", ", html("a", { href: fragment({ ...state, q: `label:${label}` }), dir: "auto" }, label)]), "."],
    query && run.served && query.includes(":") && " A concept has an annotator’s label only once that is consolidated.",
    query && !isLabel && wordHints(run, query, (q) => fragment({ ...state, q })),
    run.leftOut?.length > 0 && withCode(" This file leaves some words out, and `lc-ray serve RUN` searches them all."));
}
