// A typed sentence, with each word's concept.

function sentenceControl(change, action = "Read") {
  const input = html("input", {
    type: "search", name: "text", maxlength: 2000, autocomplete: "off",
    placeholder: "Type a sentence, then press Enter", "aria-label": "A sentence",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    change({ text: input.value });
  };
  let lastRead = null;
  return {
    element: html("form", { class: "wide", onsubmit }, input, html("button", { class: "primary" }, action)),
    // Text that is typed but not yet read stays, unless the state has moved to another sentence.
    show(state) {
      if (state.text !== lastRead) input.value = state.text;
      lastRead = state.text;
    },
  };
}

function conceptsInOrder({ words }) {
  return [...new Set(words.map(([, concept]) => concept).filter((concept) => concept !== null))];
}

function typedSentenceView(source, run, go) {
  return loadedView(go, {
    keys: ["layer", "text"],
    controls: (change) => [layerControl(run, change), sentenceControl(change)],
    load: ({ layer, text }) => text.trim() && compute("read", { layer, text }),
    sequence: conceptsInOrder,
    draw(found, given) {
      if (!found) return emptyView("See which concept each word falls in. The first sentence waits for the model to load.");
      const { words, threshold } = found;
      const state = { ...given, k: null };
      const concepts = new Map(found.concepts.map((concept) => [concept.concept, concept]));
      const order = conceptsInOrder(found);
      const token = ([word, id, confidence]) => id === null
        ? html("span", { class: "token" }, html("b", {}, word), html("small", {}, confidence === null ? "erased by the tokenizer" : "unlike any concept"))
        : html("a", {
          class: `token b${order.indexOf(id) % 8}${confidence !== null && confidence < threshold ? " doubtful" : ""}`,
          href: conceptLink(concepts.get(id), state),
        }, html("b", {}, word), html("small", {}, concepts.get(id).name.replaceAll(", ", " ")), confidence !== null && html("small", {}, percent(Math.floor(confidence * 100) / 100)));
      return [
        html("figure", {},
          html("div", { class: "panel tokens", dir: "auto" }, words.map(token)),
          html("figcaption", {}, threshold === null
            ? ["By the nearest centroid. For better answers, with a confidence, run ", html("code", {}, `lc-ray bcn train RUN --layer ${state.layer}`), "."]
            : `By the layer’s classifier. A dashed line marks a word below its threshold of ${threshold}.`)),
        html("div", { class: "cards" }, order.map((id) => conceptCard(concepts.get(id), state))),
      ];
    },
  });
}
