// One word: the concepts that its occurrences fall in, and how they part from layer to layer.

function wordView(source, run, go) {
  return loadedView(go, {
    keys: ["layer", "word"],
    controls: (change) => [layerControl(run, change), searchControl("word", "Type a word", change)],
    load: (state) => state.word.trim() && ask("word", state),
    draw(found, state) {
      if (!found) return emptyView("Type a word to see the concepts that its senses fall in.");
      const similar = found.similar.length > 0 && html("p", { class: "similar muted" }, "Also: ",
        found.similar.map((word) => [html("a", { href: fragment({ ...state, word }), dir: "auto" }, word), " "]));
      if (!found.occurrences) return [emptyView("The run clustered no occurrence of that word. Try it in a sentence."), similar];
      const marked = { ...state, k: null, q: state.word.trim() };
      return [
        html("div", { class: "word-head" },
          html("div", {},
            html("h2", {}, html("bdi", {}, state.word)),
            html("p", { class: "muted" }, `${plural(found.occurrences, "occurrence")} in ${plural(found.concepts, "concept")} at layer ${state.layer}`,
              found.senses.length < found.concepts && `; the first ${found.senses.length} are shown`),
            similar),
          found.byLayer.length > 1 && sensesByLayer(found.byLayer, state)),
        found.senses.map(({ concept, count, sentences }) => html("div", { class: "sense" },
          conceptCard(concept, marked),
          html("div", {},
            html("h4", {}, `${number(count)} of ${number(found.occurrences)}`),
            html("ul", { class: "sentences" }, sentences.map(sentenceView))))),
      ];
    },
  });
}

// A column a layer, with a block for each concept.
function sensesByLayer(byLayer, state) {
  return html("div", { class: "stacks" }, byLayer.map(({ layer, counts }) =>
    html("a", {
      href: fragment({ ...state, layer }),
      title: `Layer ${layer}: ${plural(counts.length, "concept")}`,
      "aria-current": layer === state.layer ? "true" : null,
    }, html("span", { class: "stack" }, counts.slice(0, 20).map((count) => html("i", { "--count": count }))), layer)));
}
