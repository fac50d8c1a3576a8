// A typed text's prediction, the words that drove it, and their concepts. Also the words that a concept promotes.

function signed(value) {
  return `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;
}

// The text, with each word shaded by its attribution. With onWord, a word is a button that asks about its own tag.
function attributedText({ words, position }, state, onWord) {
  const largest = Math.max(...words.map(({ attribution }) => Math.abs(attribution))) || 1;
  const token = (word) => {
    const attributes = {
      class: `token weighed ${word.attribution < 0 ? "against" : "for"}${word.position === position ? " asked" : ""}`,
      "--strength": (Math.abs(word.attribution) / largest).toFixed(2),
    };
    const text = html("b", {}, word.word);
    if (word.concept === null) return html("span", attributes, text, html("small", {}, "no concept"));
    return html("span", attributes,
      onWord ? button(text, () => onWord(word.position), { title: "Explain this word’s tag" }) : text,
      html("small", {}, signed(word.attribution)),
      html("small", {}, html("a", { href: conceptLink(word, state), title: word.name }, word.label ?? word.name.replaceAll(", ", " "))));
  };
  return html("div", { class: "panel tokens", dir: "auto" }, words.map(token));
}

function drivingConcept(concept, card, { top }, state) {
  const words = top.filter((word) => word.concept === concept.concept);
  const shares = Object.entries(concept.class_shares).map(([name, share]) => `${name} ${percent(share)}`);
  return html("div", { class: "sense" },
    conceptCard(card, state),
    html("div", {},
      html("h4", {}, words.map((word, i) => [i > 0 && ", ", html("bdi", {}, word.word), ` ${signed(word.attribution)}`])),
      shares.length > 0 && html("p", { class: "muted shares" }, `Predicted for ${number(concept.counted)} of its occurrences: ${shares.join(", ")}`),
      html("ul", { class: "sentences" }, concept.examples.map(({ before, marked, after }) => sentenceView({ written: [before, marked, after] })))));
}

function explainView(source, run, go) {
  // The word whose tag is explained, which holds only for the text that it was chosen in.
  let chosen = { text: null, position: null };
  const view = loadedView(go, {
    keys: ["layer", "text"],
    controls: (change) => [layerControl(run, change), sentenceControl(change, "Explain")],
    load: ({ layer, text }) => text.trim() && compute("explain", { layer, text, position: chosen.text === text ? chosen.position : null }),
    sequence: ({ cards }) => cards.map(({ concept }) => concept),
    draw(found, given) {
      if (!found) return emptyView("See the model’s prediction, and the words and concepts that drove it. The first text waits for the model to load.");
      const state = { ...given, k: null };
      const drops = found.faithfulness;
      const onWord = (position) => {
        chosen = { text: given.text, position };
        view.reload();
      };
      return [
        html("h2", { class: "prediction" }, html("bdi", {}, found.headline)),
        html("figure", {},
          attributedText(found, state, found.byWord && onWord),
          html("figcaption", {},
            "Blue words speak for the prediction and orange ones against it, by integrated gradients. ",
            found.byWord && "Press a word to explain its tag. ",
            drops && `Without the top ${plural(drops.removed, "word")} its probability falls by ${drops.top.toFixed(2)}, and without random ones by ${drops.random.toFixed(2)}. `,
            found.assign === "nearest" &&
              ["Concepts go by the nearest centroid. For better ones, run ", html("code", {}, `lc-ray bcn train RUN --layer ${state.layer}`), "."])),
        found.concepts.map((concept, i) => drivingConcept(concept, found.cards[i], found, state)),
      ];
    },
  });
  return view;
}

// These need the model, which is loaded only once the reader has asked. After that every concept shows them.
let showsPromoted = false;

function promotedView({ layer, concept }) {
  const body = region(html("div", { class: "promoted" }));
  const title = () => html("h4", {}, "The words that its centroid promotes");

  function load() {
    body.load(() => ask("promoted", { layer, concept }), ({ words }) => {
      showsPromoted = true;
      return [title(), html("p", { class: "tags" }, words.map(({ word, gain }) =>
        html("span", { class: "tag", title: `${signed(gain)} in log-probability` }, html("bdi", {}, word))))];
    });
  }

  if (showsPromoted) load();
  else fill(body.element, title(), button("Load the model and show them", load, { class: "quiet" }));
  return body.element;
}
