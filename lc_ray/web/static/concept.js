// One concept: as a card in the list, and in full.

const CARD_WORDS = 16;
const CARD_TAGS = 4;
const ATTACHES_LEFT = /^([.,;:!?%)\]}”’]+|['’](s|t|d|m|re|ve|ll)|n['’]t)$/;
const ATTACHES_RIGHT = /^[(\[{“‘$£€]$/;

// With onWord, each word is a button that calls it.
function wordCloud(concept, terms, limit = Infinity, onWord = null) {
  const found = (word) => terms.some((term) => word.toLowerCase().includes(term));
  const most = Math.max(...concept.words.map(([, count]) => count));
  const least = Math.min(...concept.words.map(([, count]) => count));
  // By area rather than height. Where all counts are equal, all words are middling.
  const weight = (count) =>
    most === least ? 0.5 : (Math.sqrt(count) - Math.sqrt(least)) / (Math.sqrt(most) - Math.sqrt(least));
  const shown = concept.words.filter(([word], i) => i < limit || found(word));
  const others = concept.types - shown.length;
  return html("p", { class: "cloud" },
    shown.map(([word, count]) => [
      html(onWord ? "button" : "bdi", {
        onclick: onWord && (() => onWord(word)),
        dir: "auto",
        class: found(word) ? "word found" : "word",
        title: plural(count, "occurrence"),
        "--weight": weight(count).toFixed(2),
      }, word),
      " ",
    ]),
    others > 0 && html("span", { class: "others" }, `+${number(others)} more`));
}

function tagList(concept, limit = Infinity) {
  const all = [...concept.tags, ...concept.unions.map(([tagset, tags, share]) => [tagset, tags.join(" + "), share])];
  const others = all.length - limit;
  return html("p", { class: "tags" },
    all.length === 0 && html("span", { class: "tag none" }, "unexplained"),
    all.slice(0, limit).map(([tagset, tag, share]) =>
      html("span", { class: "tag", title: `${number(share * 100)}% of the occurrences` },
        tag !== tagset && `${tagset} `, html("b", {}, tag), limit === Infinity && ` ${percent(share)}`)),
    others > 0 && html("span", { class: "others" }, `+${others}`),
    concept.stability != null && html("span", {
      class: "stability",
      title: "Mean best Jaccard overlap with the clusters of subsamples: 1 means that it always comes back whole",
    }, `stability ${concept.stability.toFixed(2)}`));
}

function conceptSize(concept) {
  return html("p", { class: "size" }, `${plural(concept.size, "occurrence")} · ${plural(concept.types, "word type")}`);
}

function labelChip({ label, model, score }) {
  const about = score == null ? "" : `; its score is ${percent(score)}, where guessing gives 50%`;
  return html("span", { class: model ? "label model" : "label", title: model ? `Model-labelled by ${model}${about}` : "Consolidated" },
    html("bdi", {}, label), model && html("small", {}, " model-labelled", score != null && ` · ${percent(score)}`));
}

function labelList({ labels = [] }) {
  return labels.length > 0 && html("p", { class: "tags labels" }, labels.map(labelChip));
}

function conceptLink(concept, state) {
  return fragment({ ...state, concept: concept.concept, node: concept.node ?? null });
}

function conceptCard(concept, state, limit = CARD_WORDS) {
  return html("a", { class: "card panel", href: conceptLink(concept, state) },
    html("h3", {}, html("bdi", {}, concept.name),
      html("span", { class: "id" }, concept.concept === null ? `at K=${number(concept.k)}` : `#${concept.concept}`)),
    conceptSize(concept),
    labelList(concept),
    wordCloud(concept, searchTerms(state.q), limit),
    tagList(concept, CARD_TAGS));
}

function sentenceView({ words, position }) {
  return html("li", { dir: "auto" }, words.map((word, i) => [
    i > 0 && !ATTACHES_LEFT.test(word) && !ATTACHES_RIGHT.test(words[i - 1]) && " ",
    i === position ? html("mark", {}, word) : word,
  ]));
}

// A concept's words over its sentences. Where the source has more of them, a word shows its own.
function wordsInContext(concept, sentences, state, source, between = null) {
  const list = html("ul", { class: "sentences" }, sentences.map(sentenceView));
  const heading = html("h4", {}, "In context");
  const more = html("button", { type: "button", class: "quiet", onclick: () => load(word, list.children.length) }, "More sentences");
  more.hidden = !source.sentences || sentences.length >= concept.size;
  let word = "";

  async function load(asked, offset) {
    word = asked;
    const found = await source.sentences({ ...state, word, offset });
    if (asked !== word || (offset && offset !== list.children.length)) return;
    fill(list, offset > 0 && [...list.children], found.sentences.map(sentenceView));
    more.hidden = list.children.length >= found.total;
    fill(heading, "In context", word !== "" && [
      html("button", { type: "button", class: "quiet", onclick: () => load("", 0) }, "All words"),
      state.view !== "annotate" &&
        html("a", { href: fragment({ view: "word", layer: state.layer, word }) }, "The senses of ", html("bdi", {}, word)),
    ]);
  }

  return [
    wordCloud(concept, searchTerms(state.q), Infinity, source.sentences && ((chosen) => load(chosen, 0))),
    between,
    sentences.length > 0 && [heading, list, more],
  ];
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

function promptsView({ labels = [] }) {
  return labels.filter(({ prompt }) => prompt).map(({ model, prompt }) =>
    html("details", { class: "prompt" }, html("summary", {}, `What ${model} was asked`), html("pre", {}, prompt)));
}

// `found` is the source's answer for state.concept, and go(state) moves to another state.
function conceptView(found, state, go, source) {
  const step = (concept, key, label, symbol) => html("button", {
    type: "button",
    "aria-label": label,
    "aria-keyshortcuts": key,
    title: label,
    disabled: concept === undefined,
    onclick: () => go({ ...state, concept, node: null }),
  }, symbol);
  const head = (title) => html("header", {},
    html("div", {},
      html("p", { class: "eyebrow" }, `Layer ${state.layer} · `,
        state.node === null ? [`concept ${state.concept}`, state.k && ` at K=${number(state.k)}`] : "a branch of the tree"),
      html("h2", { id: "concept-name" }, html("bdi", {}, title))),
    html("nav", { "aria-label": "Concepts" },
      step(found?.previous ?? undefined, "ArrowLeft", "Previous concept (←)", "←"),
      step(found?.next ?? undefined, "ArrowRight", "Next concept (→)", "→"),
      step(null, "Escape", "Close (Esc)", "×")));

  if (!found) return html("article", {}, head("This layer has no such concept"));
  const { concept, sentences, sibling, flow, origin, tree, nearest } = found;
  return html("article", {},
    head(concept.name),
    conceptSize(concept),
    labelList(concept),
    wordsInContext(concept, sentences, state, source, tagList(concept)),
    html("div", { class: "pair" },
      origin && flowView(`From layer ${origin.layer}`, "from", origin, state),
      flow && flowView(`In layer ${flow.layer} it is ${flow.fate}`, "to", flow, state)),
    sibling && [html("h4", {}, "Its sibling in the tree"), conceptCard(sibling, state)],
    tree && [
      html("div", { class: "pair" },
        cardRow("Its sibling in the tree", tree.sibling, state), cardRow("Their parent", tree.parent, state)),
      cardRow("Its two parts", tree.parts, state),
    ],
    cardRow("The nearest concepts", nearest, state),
    promptsView(concept));
}
