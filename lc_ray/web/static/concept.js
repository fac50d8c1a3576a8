// One concept in full: its words, sentences, fate and relatives.

const CONCEPT_WORDS = 80;
const MORE_WORDS = 200;
const SENTENCES_IN_VIEW = 3;

function sentenceView({ written: [before, marked, after] }) {
  // An occurrence that is its whole sentence needs no mark.
  return html("li", { dir: "auto" }, before, before || after ? html("mark", {}, marked) : marked, after);
}

// Where an occurrence is a whole sentence, this marks in it the word for which it is shown.
function sentenceWith(word) {
  const whole = new RegExp(`(?<![\\p{L}\\p{N}])${word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")}(?![\\p{L}\\p{N}])`, "u");
  return (sentence) => {
    const [before, marked, after] = sentence.written;
    const at = word && !before && !after ? marked.search(whole) : -1;
    return sentenceView(at < 0 ? sentence : { written: [marked.slice(0, at), word, marked.slice(at + word.length)] });
  };
}

// A concept's words, with a button for the rest of them.
function allWordsView(concept, state, source, onWord) {
  const sought = soughtIn(state);
  const first = wordsToShow(concept, sought, CONCEPT_WORDS);
  const draw = wordDrawer(first, sought, onWord);
  const drawn = new Set();
  const others = html("span", { class: "others" });
  const cloud = html("p", { class: "cloud" }, others);

  function append(words) {
    const fresh = words.filter(([word]) => !drawn.has(word));
    for (const [word] of fresh) drawn.add(word);
    others.before(...present(fresh.map(draw)));
    fill(others, drawn.size < wordCount(concept) && `+${number(wordCount(concept) - drawn.size)} more`);
  }

  async function askFrom(offset) {
    const { total, words } = await source.words(state, offset, MORE_WORDS);
    return { total, items: words };
  }

  append(first);
  // A report may have fewer of a concept's words than it has types.
  const total = source.hasEverything ? wordCount(concept) : concept.words.length;
  // The first stretch is asked for again, since the rarer words that a search found aren't in order.
  return [cloud, first.length < total && showMore({ text: "More words", className: "quiet", shown: 0, total, askFrom, append })];
}

// A concept's words over its sentences. Choosing a word shows its own, and calls onChosen(word).
// `first` is the word that is chosen at first. The empty word stands for all of them.
function wordsInContext(concept, sentences, state, source, first = "", onChosen = () => {}) {
  const context = region(html("div", { class: "context" }));
  const [cloud, moreWords] = allWordsView(concept, state, source, choose);

  function showWord(word) {
    for (const own of cloud.querySelectorAll("button")) own.classList.toggle("chosen", own.textContent === word);
    return context.load(() => source.sentences({ ...state, word, offset: 0 }), (found) => listView(word, found));
  }

  async function choose(word) {
    onChosen(word);
    if (!(await showWord(word))) return;
    const shown = [...context.element.querySelectorAll("li, .note")].slice(0, SENTENCES_IN_VIEW);
    for (const element of [shown.at(-1), context.element.querySelector("h4")]) element?.scrollIntoView({ block: "nearest" });
  }

  function listView(word, found) {
    const list = html("ul", { class: "sentences" }, found.sentences.map(sentenceWith(word)));
    const askFrom = async (offset) => {
      const page = await source.sentences({ ...state, word, offset });
      return { total: page.total, items: page.sentences };
    };
    const append = (more) => list.append(...more.map(sentenceWith(word)));
    const lack = source.hasEverything
      ? "This concept doesn’t have that word."
      : "This file has no sentence for that word here. `lc-ray serve RUN` shows them all.";
    return [
      html("h4", {}, word === "" ? "In context" : [
        "Sentences with ", html("bdi", { class: "verbatim" }, word),
        button("All words", () => choose(""), { class: "quiet" }),
        source.hasEverything && state.view !== "annotate" &&
          html("a", { href: fragment({ view: "word", layer: state.layer, word }) }, "The senses of ", html("bdi", {}, word)),
      ]),
      found.sentences.length ? list : noteView(lack),
      source.hasEverything && showMore({
        text: "More sentences", className: "quiet", shown: found.sentences.length, total: found.total, askFrom, append,
      }),
    ];
  }

  if (first) showWord(first);
  else if (sentences.length) fill(context.element, listView("", { sentences, total: concept.size }));
  return [cloud, moreWords, context.element];
}

// The word whose sentences a concept opens with: the one in the address, or else the one that best matches the search.
function firstWord(concept, state) {
  const sought = soughtIn(state);
  const [best] = concept.words.map(([word]) => word).filter(sought).sort((a, b) => sought(b) - sought(a));
  return detailOf("chosen") ?? best ?? "";
}

function flowView(title, way, { layer, to }, state) {
  return html("div", {},
    html("h4", {}, title),
    html("ul", { class: "flow" }, to.map(({ concept, share }) => html("li", { "--share": share },
      html("b", {}, percent(share)), ` ${way} `,
      html("a", { href: conceptLink(concept, { ...state, layer, k: null }) }, html("bdi", {}, concept.name))))));
}

function cardRow(title, concepts, state) {
  return concepts?.length > 0 && html("div", {},
    html("h4", {}, title), html("div", { class: "cards" }, concepts.map((concept) => conceptCard(concept, state, 9))));
}

// In a large run these may take a while at first, so the rest of the page doesn't wait for them.
function relativesView(state, source) {
  const relatives = region(html("div", { class: "relatives" }));
  relatives.load(() => source.relatives(state), ({ tree, nearest }) => [
    tree && [
      html("div", { class: "pair" },
        cardRow("Its sibling in the tree", tree.sibling, state), cardRow("Their parent", tree.parent, state)),
      cardRow("Its two parts", tree.parts, state),
    ],
    cardRow("The nearest concepts", nearest, state),
  ]);
  return relatives.element;
}

function promptsView({ labels = [] }) {
  return labels.filter(({ prompt }) => prompt).map(({ model, prompt }) =>
    html("details", { class: "prompt" }, html("summary", {}, `What ${model} was asked`), html("pre", {}, prompt)));
}

// `found` is the source's answer for state.concept, and go(state) moves to another state.
// A page may add found.labelsView, which then stands in place of the plain list of labels, and found.promotedView.
function conceptView(found, state, go, source, run) {
  const step = (concept, key, label, symbol) => button(symbol, () => go({ ...state, concept, node: null }), {
    "aria-label": label, "aria-keyshortcuts": key, title: label, disabled: concept === undefined,
  });
  const head = (title) => html("header", {},
    html("div", {},
      html("p", { class: "eyebrow" }, `Layer ${state.layer} · `,
        state.node === null ? [`concept ${state.concept}`, state.k && ` at K=${number(state.k)}`] : "a branch of the tree"),
      html("h2", { id: "concept-name" }, html("bdi", {}, title))),
    html("nav", { "aria-label": "Concepts" },
      step(found?.previous ?? undefined, "ArrowLeft", "Previous concept (←)", "←"),
      step(found?.next ?? undefined, "ArrowRight", "Next concept (→)", "→"),
      step(null, "Escape", "Close (Esc)", "×")));

  if (!found) {
    const isLeftOut = !run.served && state.concept < layerRow(run, state).k;
    return isLeftOut
      ? [head("This file leaves that concept out"), noteView("`lc-ray serve RUN` shows every concept.")]
      : head("This layer has no such concept");
  }
  const { concept, sentences, sibling, flow, origin } = found;
  return [
    head(concept.name),
    conceptSize(concept),
    found.labelsView ?? labelList(concept),
    tagList(concept),
    wordsInContext(concept, sentences, state, source, firstWord(concept, state), (word) => setDetail("chosen", word)),
    found.promotedView,
    html("div", { class: "pair" },
      origin && flowView(`From layer ${origin.layer}`, "from", origin, state),
      flow && flowView(`In layer ${flow.layer} it is ${flow.fate}`, "to", flow, state)),
    sibling && [html("h4", {}, "Its sibling in the tree"), conceptCard(sibling, state)],
    source.relatives && relativesView(state, source),
    promptsView(concept),
  ];
}
