// The tree of labels, the annotators, renaming either, and what models have suggested.

function labelsView(source, run, go) {
  let status = "";
  const view = loadedView(go, {
    keys: ["layer"],
    controls: (change) => [layerControl(run, change)],
    load: ({ layer }) => ask("labels", { layer }),
    sequence: ({ labels, suggested }) =>
      [...new Set([...labels.flatMap(([, concepts]) => concepts), ...suggested].map(({ concept }) => concept))],
    draw(found, state) {
      const page = labelsPage(found, { ...state, k: null }, status, report);
      status = "";
      return page;
    },
  });

  function report(done) {
    status = done;
    view.reload();
  }

  return view;
}

// report(text) draws the page again after a change, with that text.
function labelsPage({ labels, suggested, annotators, merges, undo }, state, status, report) {
  const bar = html("div", { class: "desk-bar pinned" });
  const saving = savingPlace(bar);
  const link = (concept) => html("a", { href: conceptLink(concept, state) }, html("bdi", {}, concept.name));
  const inUse = { label: labels.flatMap(([label]) => pathsOf(label)), annotator: annotators.map(([name]) => name) };

  async function rename(asked) {
    const { done, notes } = await save("rename", asked);
    report([`${done}.`, ...notes].join(" "));
  }

  const renamer = (kind, old) => renameControl(kind, old, inUse[kind], rename);
  const mergeOffer = (merge) => html("p", { class: "note merge" },
    `The ${merge.kind}s `, html("b", {}, merge.old), " and ", html("b", {}, merge.new), " look alike. ",
    button(`Merge into ${merge.new}`, onSingleClick(() => saving.attempt(() => rename(merge)))));
  fill(bar,
    status && html("span", { class: "saved", role: "status" }, status),
    saving.problem,
    undo && undoButton(undo, () => saving.attempt(async () => report(await takeBack(undo)))));
  return [
    merges.map(mergeOffer),
    html("div", { class: "pair label-columns" },
      html("div", {},
        html("h2", {}, "The label tree"),
        html("p", { class: "muted" }, "Every label in use, with the concepts of this layer that have it by consolidation. ",
          "Renaming a label changes it, and all below it, in everybody’s answers in every layer."),
        labels.length
          ? html("div", { class: "panel tree" }, branchViews(labelTree(labels), state, link, renamer))
          : emptyView("No labels yet.")),
      html("div", {},
        annotators.length > 0 && [
          html("h2", {}, "Annotators"),
          html("ul", { class: "panel tree annotators" }, annotators.map(([name, count]) => html("li", {},
            html("b", {}, html("bdi", {}, name)), html("small", { class: "muted" }, plural(count, "answer")), renamer("annotator", name)))),
        ],
        html("h2", {}, "Model-labelled"),
        html("p", { class: "muted" }, "From ", html("code", {}, "lc-ray labels suggest"), ". Guessing scores 50%."),
        suggested.length
          ? html("table", { class: "panel given" }, suggested.toSorted((a, b) => b.score - a.score).map((one) =>
            html("tr", {}, html("td", {}, link(one)), html("td", {}, labelChip(one)))))
          : emptyView("No suggestions yet."))),
    // This keeps to the foot of the window, so that it is in view wherever in the tree the change was made.
    bar,
  ];
}

// A button that opens a form for a new name. A name that is in use merges the two, and the form says so first.
function renameControl(kind, old, inUse, rename) {
  const element = html("span", { class: "rename" });
  const opener = button("Rename", open, { class: "quiet", "aria-label": `Rename ${old}` });

  function close() {
    fill(element, opener);
  }

  function open() {
    const submit = html("button", { class: "primary" }, "Rename");
    const input = html("input", {
      name: "new", value: old, required: true, autocomplete: "off", spellcheck: "false", "aria-label": `New name for ${old}`,
      oninput: () => fill(submit, input.value.trim() !== old && inUse.includes(input.value.trim()) ? "Merge" : "Rename"),
      onkeydown: (event) => event.key === "Escape" && close(),
    });
    const form = html("form", { class: "buttons" });
    const saving = savingPlace(form);
    const onsubmit = (event) => {
      event.preventDefault();
      saving.attempt(() => rename({ kind, old, new: input.value }));
    };
    fill(element, build(form, { onsubmit }, [input, submit, button("Cancel", close)]), saving.problem);
    input.select();
  }

  close();
  return element;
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

function branchViews(node, state, link, renamer) {
  return html("ul", {}, [...node.below].map(([level, branch]) => html("li", {},
    html("b", { class: branch.all.size ? null : "muted" }, html("bdi", {}, level)), " ",
    branch.all.size > 0 && html("a", { class: "count", href: fragment({ layer: state.layer, q: `label:${branch.path.join(":")}` }) }, number(branch.all.size)),
    branch.own.map((concept) => [" ", html("small", {}, link(concept))]),
    renamer("label", branch.path.join(":")),
    branch.below.size > 0 && branchViews(branch, state, link, renamer))));
}
