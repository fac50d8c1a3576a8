// The URL fragment is the page's state: #layer=12&q=bank&filter=tagset:pos&sort=size&concept=7

const DEFAULT_STATE = { q: "", filter: "", sort: "suggested", concept: null };
const TAGSET_FILTER = "tagset:";

// Both return [value, label] pairs.
function filtersOf(run) {
  return [
    ["", "All concepts"],
    ["aligned", "Aligned with any tag"],
    ["union", "Explained by a union of tags"],
    ["unexplained", "Unexplained"],
    ...run.tagsets.map(({ name }) => [TAGSET_FILTER + name, `Aligned with ${name}`]),
  ];
}

function sortsOf(run) {
  const sorts = [["suggested", "Suggested order"], ["types", "Most word types"], ["size", "Most occurrences"]];
  return run.hasStability ? [...sorts, ["stability", "Most stable"]] : sorts;
}

// A value that this run doesn't have falls back to its default; the controls show what is in force.
function readState(run) {
  const given = new URLSearchParams(location.hash.slice(1));
  const among = (name, options) => options.find(([value]) => value === given.get(name))?.[0];
  const layer = run.layers.find((row) => String(row.layer) === given.get("layer"));
  // Concept numbers belong to a layer, so one from a layer that isn't here must not open in another.
  const numbered = (layer || !given.has("layer")) && /^\d+$/.test(given.get("concept"));
  return {
    layer: (layer ?? run.layers.at(-1)).layer,
    q: given.get("q") ?? DEFAULT_STATE.q,
    filter: among("filter", filtersOf(run)) ?? DEFAULT_STATE.filter,
    sort: among("sort", sortsOf(run)) ?? DEFAULT_STATE.sort,
    concept: numbered ? Number(given.get("concept")) : null,
  };
}

function fragment(state) {
  const changed = Object.entries(state).filter(([name, value]) => value !== DEFAULT_STATE[name]);
  return `#${new URLSearchParams(changed).toString().replaceAll("%3A", ":")}`;
}
