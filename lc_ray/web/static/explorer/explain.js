// A typed text's prediction, the words that drove it, and their concepts.

const CLASSES_SHOWN = 5;
// In a longer text, only the words that count most have their figures and concepts beneath them.
const MOST_WORDS_IN_FULL = 40;

function quoted(text) {
  return html("b", {}, "“", html("bdi", {}, text), "”");
}

// A language model may predict a space or a line break.
function classText(name) {
  return name.trim() || JSON.stringify(name);
}

// A concept goes by its label if it has one, and else by its name.
function conceptTitle(card) {
  const [first] = card.labels;
  return first ? first.label + (first.model ? " (model-labelled)" : "") : card.name;
}

function doubtText({ confidence }) {
  return `only ${confidenceText(confidence)} sure`;
}

// Says how many words got no concept for being unlike the run's, and offers to guess theirs all the same.
function unknownWordsView({ words }, state) {
  const link = (guess, text) => html("a", { href: fragment({ ...state, guess }) }, text);
  if (state.guess) return noteView("Even words that are unlike anything that the run clustered have a concept here, which may be wrong. ", link("", "Leave those out"));
  const unknown = words.filter(({ concept, confidence }) => concept === null && confidence !== null).length;
  const isWholeText = unknown > 1 && words.every(({ concept }) => concept === null);
  return unknown > 0 && noteView(isWholeText
    ? "The text as a whole is unlike the run’s sentences, as one that is much longer or of another kind may be. So no word has a concept. "
    : `${number(unknown)} of the ${plural(words.length, "word")} ${unknown === 1 ? "is" : "are"} unlike anything that the run clustered, and so in no concept. `,
    link("1", "Show the likeliest concepts all the same"));
}

// What the model says, as the beginning of a sentence.
function predictionText({ kind, isMultiLabel, prediction, probability, probabilities, position, words }) {
  const said = [quoted(classText(prediction)), ` (${probabilityText(probability)})`];
  if (Object.keys(probabilities).length === 1) return ["The model gives a score of ", html("b", {}, probability.toFixed(3))];
  if (kind === "decoder") return ["The model would go on with ", said];
  if (kind === "masked language model") return ["The model fills the blank with ", said];
  const subject = position === null ? "The model says " : ["The model tags ", quoted(words[position].word), " as "];
  if (!isMultiLabel) return [subject, said];
  const chosen = Object.entries(probabilities).filter(([, share]) => share > 0.5);
  return [subject, chosen.length ? chosen.map(([name, share], i) => [i > 0 && " and ", quoted(name), ` (${probabilityText(share)})`]) : "no class"];
}

function leadView(found, cards, state) {
  const [first] = found.top;
  const card = cards.get(first?.concept);
  const target = found.explained === found.prediction ? "that" : quoted(classText(found.explained));
  if (!first) return answerView(predictionText(found), ", and no word of the text speaks for ", target, ".");
  const link = card && html("a", { href: conceptLink(card, state) }, html("bdi", {}, conceptTitle(card)));
  const belonging = first.is_doubtful || found.threshold === null || state.guess ? ", which may belong to the concept " : ", which belongs to the concept ";
  return answerView(
    predictionText(found), ", and the word that speaks most for ", target, " is ", quoted(first.word),
    card ? [belonging, link, first.is_doubtful && ` (doubtful: ${doubtText(first)})`] : ", which is in no concept",
    ".");
}

// The text, with each word shaded by its attribution. With onWord, a word is a button that asks about its own tag.
function attributedText({ words, position, top }, cards, state, onWord) {
  const largest = Math.max(...words.map(({ attribution }) => Math.abs(attribution))) || 1;
  const isLong = words.length > MOST_WORDS_IN_FULL;

  function token(word) {
    const card = cards.get(word.concept);
    const classes = ["token weighed", word.attribution < 0 ? "against" : "for", word.position === position && "read-at",
      word.is_doubtful && "doubtful", !card && "without"];
    const text = html("b", {}, word.word);
    const concept = card ? conceptTitle(card) : "no concept";
    const doubt = word.is_doubtful ? ` (${doubtText(word)})` : "";
    const attributes = {
      class: classes.filter(Boolean).join(" "),
      title: `${signed(word.attribution)} · ${concept}${doubt}`,
      "--strength": (Math.abs(word.attribution) / largest).toFixed(2),
    };
    return html("span", attributes,
      onWord ? button(text, () => onWord(word.position), { title: "Explain this word’s tag" }) : text,
      (!isLong || top.some((unit) => unit.position === word.position)) && [
        html("small", {}, signed(word.attribution)),
        html("small", {}, card ? html("a", { href: conceptLink(card, state) }, concept.replaceAll(", ", " ")) : concept),
        word.is_doubtful && html("small", {}, doubtText(word)),
      ]);
  }

  return html("div", { class: isLong ? "panel tokens long" : "panel tokens", dir: "auto" }, words.map(token));
}

function drivingConcept(concept, card, { top }, state) {
  const wordView = (word, i) => [
    i > 0 && ", ", quoted(word.word), ` ${signed(word.attribution)}`,
    word.is_doubtful && html("span", { class: "doubt" }, `doubtful: ${doubtText(word)}`),
  ];
  const shares = Object.entries(concept.class_shares).slice(0, CLASSES_SHOWN);
  return html("div", { class: "sense" },
    conceptCard(card, state),
    html("div", {},
      html("h3", {}, top.filter((word) => word.concept === concept.concept).map(wordView)),
      shares.length > 0 && html("div", { class: "shares" },
        html("h4", {}, `What the model says at ${plural(concept.counted, "occurrence")} of this concept`), shareBars(shares)),
      html("h4", {}, "The concept in the run’s sentences"),
      html("ul", { class: "sentences" }, concept.examples.map(({ before, marked, after }) => sentenceView({ written: [before, marked, after] })))));
}

function explanationView(found, state, onWord) {
  const cards = new Map(found.cards.map((card) => [card.concept, card]));
  const verdict = found.faithfulness?.verdict;
  const classes = Object.entries(found.probabilities).slice(0, CLASSES_SHOWN).map(([name, share]) => [classText(name), share]);
  const explained = classes.length > 1 ? quoted(classText(found.explained)) : "a higher score";
  const isByWord = found.kind === "token classifier";
  return [
    leadView(found, cards, state),
    html("p", { class: ["failed", "unclear"].includes(verdict) ? `check note ${verdict}` : "check muted" }, found.check),
    classes.length > 1 && partView("What the model predicts", shareBars(classes)),
    partView("The words behind it",
      unknownWordsView(found, state),
      html("figure", {},
        attributedText(found, cards, state, isByWord && onWord),
        keyView([
          ["for", ["speaks for ", explained]], ["against", "speaks against"],
          found.threshold !== null && ["line", "a confident concept"], found.threshold !== null && ["line dashed", "a doubtful one"],
        ]),
        html("figcaption", {},
          `Under a word is what it adds to the ${classes.length > 1 ? "log-odds" : "score"}, by integrated gradients, and its concept at layer ${state.layer}. `,
          isByWord && "Press a word to explain its tag. ",
          assigningText(found.threshold, state.layer)))),
    found.concepts.length > 0 && partView("The concepts of the strongest words",
      html("p", { class: "muted" }, "A concept is a cluster of words in context that the model treats alike. It shows what the model took the word for."),
      found.concepts.map((concept) => drivingConcept(concept, cards.get(concept.concept), found, state))),
  ];
}

// Offers sentences of the run, in the form that the model's head needs.
function explainInvitation({ examples, head }, state) {
  if (head.isKnown && !head.kind) {
    return emptyView(head.hasModel
      ? "This run’s model has no head: it gives vectors, and predicts nothing that could be explained. A run of a classifier or a language model does."
      : "This run doesn’t have its model, so there is no prediction to explain.");
  }
  const forms = {
    decoder: ["Type the beginning of a text, and see what the model would write next", ([before]) => before.trim()],
    "masked language model": ["Type a text with [MASK] or ___ in the place of one word, and see how the model fills it", ([before, , after]) => `${before}[MASK]${after}`],
  };
  const [task, write] = forms[head.kind] ?? ["Type or paste a text, and see what the model predicts", (parts) => parts.join("")];
  const texts = examples.map(write).filter(Boolean);
  return invitationView(`${task}, which words drove that, and which concepts those belong to. The first text waits for the model to load.`,
    texts.map((text) => [text, fragment({ ...state, text })]));
}

function explainView(source, run, go) {
  async function load({ layer, text, guess, position }) {
    const asked = { layer, text, position: /^\d+$/.test(position) ? Number(position) : null, all_words: Boolean(guess) };
    if (text.trim()) return compute("explain", asked);
    const [{ examples }, head] = await Promise.all([ask("examples"), modelHead()]);
    return { examples, head };
  }

  return loadedView(go, {
    keys: ["layer", "text", "guess", "position"],
    controls: (change) => [layerControl(run, change), sentenceControl(change, "Explain", "Type or paste a text, then press Enter")],
    load,
    sequence: ({ concepts = [] }) => concepts.map(({ concept }) => concept),
    draw(found, given) {
      if (found.examples) return explainInvitation(found, given);
      const state = { ...given, k: null, concept: null, node: null };
      return explanationView(found, state, (position) => go({ ...state, position: String(position) }));
    },
  });
}
