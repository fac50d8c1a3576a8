// One word: the concepts that its occurrences fall in, and how they part from layer to layer.

function wordView(source, run, go) {
  return loadedView(go, {
    keys: ["layer", "word"],
    controls: (change) => [layerControl(run, change), searchControl("word", "Type a word", change)],
    load: (state) => state.word.trim() && ask("word", state),
    sequence: (found) => found.order,
    draw(found, state) {
      if (!found) return emptyView("Type a word to see the concepts that its senses fall in.");
      const linkTo = (word) => fragment({ ...state, word, concept: null, node: null });
      const similar = found.similar.length > 0 && html("p", { class: "similar muted" }, "Longer words: ",
        found.similar.map((word) => [html("a", { href: linkTo(word), dir: "auto" }, word), " "]));
      const spellings = found.spellings.length > 0 && html("p", { class: "spellings" }, "Other spellings, counted apart: ",
        found.spellings.map(([word, count], i) => [i > 0 && ", ", html("a", { href: linkTo(word), dir: "auto" }, word), ` (${number(count)})`]));
      if (!found.occurrences && spellings) return [emptyView("The run has no occurrence with exactly that spelling."), spellings, similar];
      if (!found.occurrences) {
        const hints = wordHints(run, state.word, linkTo);
        return [emptyView("The run clustered no occurrence of that word.", hints, " The Sentence view reads any word."), similar];
      }
      return [
        html("div", { class: "word-head" },
          html("div", {},
            html("h2", {}, html("bdi", {}, state.word)),
            html("p", { class: "muted" },
              `${plural(found.occurrences, "occurrence")} in ${plural(found.concepts, "concept")} at layer ${state.layer}`),
            spellings,
            similar),
          found.byLayer.length > 1 && sensesByLayer(found.byLayer, state)),
        sensesView(found, { ...state, k: null }),
      ];
    },
  });
}

function sensesView(found, state) {
  const senseView = ({ concept, count, sentences }) => html("div", { class: "sense" },
    conceptCard(concept, state),
    html("div", {},
      html("h4", {}, `${number(count)} of ${number(found.occurrences)}`),
      html("ul", { class: "sentences" }, sentences.map(sentenceWith(state.word.trim())))));
  const list = html("div", {}, found.senses.map(senseView));
  const askFrom = async (offset) => ({ total: found.concepts, items: (await ask("word", { ...state, offset })).senses });
  const append = (senses) => list.append(...senses.map(senseView));
  return [list, showMore({ text: "Show more", className: "more", shown: found.senses.length, total: found.concepts, askFrom, append })];
}

// A column a layer, with a block for each concept.
function sensesByLayer(byLayer, state) {
  return html("figure", { class: "by-layer" }, html("div", { class: "stacks" }, byLayer.map(({ layer, counts }) =>
    html("a", {
      href: fragment({ ...state, layer, concept: null, node: null }),
      title: `Layer ${layer}: ${plural(counts.length, "concept")}`,
      "aria-current": layer === state.layer ? "true" : null,
    }, html("span", { class: "stack" }, counts.slice(0, 20).map((count) => html("i", { "--count": count }))), layer))),
  html("figcaption", {}, "By layer: a block for each concept"));
}
