// A typed sentence, with each word's concept.

function sentenceControl(change, action, placeholder) {
  // The position of the word to explain holds only for the text that it was chosen in.
  return formControl([textField("text", "A text", placeholder)], action, (changes) => change({ ...changes, position: "" }));
}

function conceptsInOrder({ words = [] }) {
  return [...new Set(words.map(([, concept]) => concept).filter((concept) => concept !== null))];
}

// A confidence is rounded down, so that one below the threshold never reads as the threshold.
function confidenceText(confidence) {
  return percent(Math.floor(confidence * 100) / 100);
}

// Says how the words got their concepts. `threshold` is null where the layer has no classifier.
function assigningText(threshold, layer) {
  return threshold === null
    ? withCode("Each word has the concept whose mean vector is nearest, which is a guess of unknown confidence. " +
      `For better answers, run \`lc-ray bcn train RUN --layer ${layer}\`.`)
    : `The layer’s classifier gives each word its concept. Below a confidence of ${number(threshold * 100)}%, that is doubtful.`;
}

function typedSentenceView(source, run, go) {
  return loadedView(go, {
    keys: ["layer", "text"],
    controls: (change) => [layerControl(run, change), sentenceControl(change, "Read", "Type a sentence, then press Enter")],
    load: ({ layer, text }) => (text.trim() ? compute("read", { layer, text }) : ask("examples")),
    sequence: conceptsInOrder,
    draw(found, given) {
      if (found.examples) {
        const texts = found.examples.map((parts) => parts.join(""));
        return invitationView("See which concept each word of a sentence falls in. The first sentence waits for the model to load.",
          texts.map((text) => [text, fragment({ ...given, text })]));
      }
      const { words, threshold } = found;
      const state = { ...given, k: null };
      const concepts = new Map(found.concepts.map((concept) => [concept.concept, concept]));
      const order = conceptsInOrder(found);
      const token = ([word, id, confidence]) => id === null
        ? html("span", { class: "token" }, html("b", {}, word), html("small", {}, confidence === null ? "erased by the tokenizer" : "unlike any concept"))
        : html("a", {
          class: `token b${order.indexOf(id) % 8}${confidence !== null && confidence < threshold ? " doubtful" : ""}`,
          href: conceptLink(concepts.get(id), state),
        }, html("b", {}, word), html("small", {}, concepts.get(id).name.replaceAll(", ", " ")), confidence !== null && html("small", {}, confidenceText(confidence)));
      return [
        html("figure", {},
          html("div", { class: "panel tokens", dir: "auto" }, words.map(token)),
          threshold !== null && keyView([["line", "a confident concept"], ["line dashed", "a doubtful one"]]),
          html("figcaption", {}, assigningText(threshold, state.layer))),
        html("div", { class: "cards" }, order.map((id) => conceptCard(concepts.get(id), state))),
      ];
    },
  });
}
