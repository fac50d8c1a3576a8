// The tree of labels, and what models have suggested.

function labelsView(source, run, go) {
  return loadedView(go, {
    keys: ["layer"],
    controls: (change) => [layerControl(run, change)],
    load: ({ layer }) => ask("labels", { layer }),
    draw({ labels, suggested }, given) {
      const state = { ...given, k: null };
      const link = (concept) => html("a", { href: conceptLink(concept, state) }, html("bdi", {}, concept.name));
      return html("div", { class: "pair label-columns" },
        html("div", {},
          html("h2", {}, "The label tree"),
          html("p", { class: "muted" }, "Every label in use, with the concepts of this layer that have it by consolidation."),
          labels.length ? html("div", { class: "panel tree" }, branchViews(labelTree(labels), state, link)) : emptyView("No labels yet.")),
        html("div", {},
          html("h2", {}, "Model-labelled"),
          html("p", { class: "muted" }, "From ", html("code", {}, "lc-ray labels suggest"), ". Guessing scores 50%."),
          suggested.length
            ? html("table", { class: "panel given" }, suggested.toSorted((a, b) => b.score - a.score).map((one) =>
              html("tr", {}, html("td", {}, link(one)), html("td", {}, labelChip(one)))))
            : emptyView("No suggestions yet.")));
    },
  });
}

// {path, own: [concept], all: Set of concept ids at or below it, below: Map by the next level}
function labelTree(labels) {
  const branch = (path) => ({ path, own: [], all: new Set(), below: new Map() });
  const root = branch([]);
  for (const [label, concepts] of labels) {
    let node = root;
    for (const level of label.split(":")) {
      if (!node.below.has(level)) node.below.set(level, branch([...node.path, level]));
      node = node.below.get(level);
      for (const { concept } of concepts) node.all.add(concept);
    }
    node.own = concepts;
  }
  return root;
}

function branchViews(node, state, link) {
  return html("ul", {}, [...node.below].map(([level, branch]) => html("li", {},
    html("b", { class: branch.all.size ? null : "muted" }, html("bdi", {}, level)), " ",
    branch.all.size > 0 && html("a", { class: "count", href: fragment({ layer: state.layer, q: `label:${branch.path.join(":")}` }) }, number(branch.all.size)),
    branch.own.map((concept) => [" ", html("small", {}, link(concept))]),
    branch.below.size > 0 && branchViews(branch, state, link))));
}
