// The URL fragment is the page's state: #layer=12&q=bank&filter=tagset:pos&sort=size&concept=7
// The explorer adds a view, another k, a node of the tree in place of a concept, a word and a sentence.

const DEFAULT_STATE = {
  view: "concepts", k: null, q: "", filter: "", sort: "suggested", word: "", text: "", concept: null, node: null,
};
const TAGSET_FILTER = "tagset:";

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

// A value that this run doesn't have falls back to its default; the controls show what is in force.
function readState(run) {
  const given = new URLSearchParams(location.hash.slice(1));
  const among = (name, options) => options.find(([value]) => value === given.get(name))?.[0];
  const layer = run.layers.find((row) => String(row.layer) === given.get("layer"));
  // Concept numbers belong to a layer, so one from a layer that isn't here must not open in another.
  const whole = (name) =>
    (layer || !given.has("layer")) && /^\d{1,12}$/.test(given.get(name)) ? Number(given.get(name)) : null;
  const row = layer ?? run.layers.at(-1);
  const k = whole("k") && row.mostK ? Math.min(whole("k"), row.mostK) : row.k;
  const extra = (name) => (run.served ? given.get(name) : null) ?? DEFAULT_STATE[name];
  return {
    view: extra("view"),
    layer: row.layer,
    k: k === row.k ? null : k,
    q: given.get("q") ?? DEFAULT_STATE.q,
    filter: among("filter", filtersOf(run)) ?? DEFAULT_STATE.filter,
    sort: among("sort", sortsOf(run)) ?? DEFAULT_STATE.sort,
    word: extra("word"),
    text: extra("text"),
    concept: whole("concept"),
    node: run.served && whole("concept") === null ? whole("node") : null,
  };
}

function fragment(state) {
  const changed = Object.entries(state).filter(([name, value]) => value !== DEFAULT_STATE[name]);
  return `#${new URLSearchParams(changed).toString().replaceAll("%3A", ":")}`;
}
