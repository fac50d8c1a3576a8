// The URL fragment is the page's state: #layer=12&q=bank&filter=tagset:pos&sort=size&concept=7
// The explorer adds a view, another k, a node of the tree in place of a concept, and what was typed into a view.
// A link to a concept also has the start of its clustering's id, as of=1a2b3c, since a rerun renumbers the concepts.

const DEFAULT_STATE = {
  view: "concepts", k: null, q: "", filter: "", sort: "suggested", word: "", text: "", concept: null, node: null,
  guess: "", position: "", words: "", against: "", anycase: "", sought: "", rows: "sentences", by: "", groups: "", suggestions: "",
};
// What the explorer's views take from the address as it is written there.
const TYPED = [
  "view", "word", "text", "guess", "position", "words", "against", "anycase", "sought", "rows", "by", "groups", "suggestions",
];
const TAGSET_FILTER = "tagset:";
// The start of each layer's clustering id. startApp fills this in.
const stamps = new Map();

// Both return [value, label] pairs.
function filtersOf(run) {
  return [
    ["", "All concepts"],
    ["aligned", "Aligned with any tag"],
    ["union", "Explained by a union of tags"],
    ["unexplained", "Unexplained"],
    ...(run.served ? [["labelled", "Labelled"], ["unlabelled", "Not labelled"]] : []),
    ...run.tagsets.map(({ name }) => [TAGSET_FILTER + name, `Aligned with ${name}`]),
  ];
}

function sortsOf(run) {
  const sorts = [["suggested", "Suggested order"], ["types", "Most word types"], ["size", "Most occurrences"]];
  if (run.hasStability) sorts.push(["stability", "Most stable"]);
  if (run.served) sorts.push(["unexplained", "Unexplained first"]);
  return sorts;
}

// Says why some text is no K for a layer, or returns null if it is one.
function faultOfK(text, row) {
  if (!row.mostK) return `Layer ${row.layer} has no tree here, so its K can’t be changed.`;
  const isAllowed = /^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= row.mostK;
  return isAllowed ? null : `K must be a whole number from 1 to ${number(row.mostK)}.`;
}

// A value that this run doesn't have falls back to its default, and `ignored` says so. A concept's number means
// something only with its layer, K and clustering, so no concept opens unless all three are as the link has them.
function readState(run) {
  const given = new URLSearchParams(location.hash.slice(1));
  const among = (name, options) => options.find(([value]) => value === given.get(name))?.[0];
  const extra = (name) => (run.served ? given.get(name) : null) ?? DEFAULT_STATE[name];
  const named = run.layers.find((row) => String(row.layer) === given.get("layer"));
  const row = named ?? run.layers.at(-1);

  const ignored = [];
  if (given.has("layer") && !named) ignored.push(`The link names a layer that this run lacks. This is layer ${row.layer}.`);
  const kFault = given.has("k") && faultOfK(given.get("k"), row);
  if (kFault) ignored.push(`${kFault} These are the run’s ${plural(row.k, "concept")}.`);
  if (named && given.has("of") && given.get("of") !== stamps.get(row.layer)) {
    ignored.push("The link is to a concept from before the run was clustered again. Its number means another concept now.");
  }
  const whole = (name) => (!ignored.length && /^\d{1,12}$/.test(given.get(name)) ? Number(given.get(name)) : null);
  const k = given.has("k") && !kFault ? Number(given.get("k")) : row.k;
  return {
    ...Object.fromEntries(TYPED.map((name) => [name, extra(name)])),
    layer: row.layer,
    k: k === row.k ? null : k,
    q: given.get("q") ?? DEFAULT_STATE.q,
    filter: among("filter", filtersOf(run)) ?? DEFAULT_STATE.filter,
    sort: among("sort", sortsOf(run)) ?? DEFAULT_STATE.sort,
    concept: whole("concept"),
    node: run.served && whole("concept") === null ? whole("node") : null,
    ignored,
  };
}

function namesAConcept(state) {
  return (state.concept ?? state.node ?? null) !== null;
}

function fragment({ ignored, ...state }) {
  const changed = Object.entries(state).filter(([name, value]) => value !== DEFAULT_STATE[name]);
  if (namesAConcept(state) && stamps.get(state.layer)) changed.push(["of", stamps.get(state.layer)]);
  return `#${new URLSearchParams(changed).toString().replaceAll("%3A", ":")}`;
}

// A detail says how the reader is looking at what the state shows: the map's zoom, or a concept's chosen word. It is
// in the address, and is no part of the state, so changing it draws nothing anew and no link carries it along.
function detailOf(name) {
  return new URLSearchParams(location.hash.slice(1)).get(name);
}

function setDetail(name, value) {
  const given = new URLSearchParams(location.hash.slice(1));
  if (value === null) given.delete(name);
  else given.set(name, value);
  history.replaceState(history.state, "", `#${given.toString().replaceAll("%3A", ":").replaceAll("%2C", ",")}`);
}

function layerRow(run, state) {
  return run.layers.find(({ layer }) => layer === state.layer);
}
