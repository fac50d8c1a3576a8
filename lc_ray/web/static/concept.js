// One concept: as a card in the list, and in full.

const CARD_WORDS = 16;
const CARD_TAGS = 4;
const ATTACHES_LEFT = /^([.,;:!?%)\]}”’]+|['’](s|t|d|m|re|ve|ll)|n['’]t)$/;
const ATTACHES_RIGHT = /^[(\[{“‘$£€]$/;

function wordCloud(concept, terms, limit = Infinity) {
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
      html("bdi", {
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

function conceptCard(concept, state) {
  return html("a", { class: "card panel", href: fragment({ ...state, concept: concept.concept }) },
    html("h3", {}, html("bdi", {}, concept.name), html("span", { class: "id" }, `#${concept.concept}`)),
    conceptSize(concept),
    wordCloud(concept, searchTerms(state.q), CARD_WORDS),
    tagList(concept, CARD_TAGS));
}

function sentenceView({ words, position }) {
  return html("li", { dir: "auto" }, words.map((word, i) => [
    i > 0 && !ATTACHES_LEFT.test(word) && !ATTACHES_RIGHT.test(words[i - 1]) && " ",
    i === position ? html("mark", {}, word) : word,
  ]));
}

function flowView({ layer, fate, to }, state) {
  return [
    html("h4", {}, `In layer ${layer} it is ${fate}`),
    html("ul", { class: "flow" }, to.map(({ concept, share }) => html("li", {},
      html("b", {}, percent(share)), " to ",
      html("a", { href: fragment({ ...state, layer, concept: concept.concept }) }, html("bdi", {}, concept.name))))),
  ];
}

// `found` is the source's answer for state.concept, and go(state) moves to another state.
function conceptView(found, state, go) {
  const step = (concept, key, label, symbol) => html("button", {
    type: "button",
    "aria-label": label,
    "aria-keyshortcuts": key,
    title: label,
    disabled: concept === undefined,
    onclick: () => go({ ...state, concept }),
  }, symbol);
  const head = (title) => html("header", {},
    html("div", {},
      html("p", { class: "eyebrow" }, `Layer ${state.layer} · concept ${state.concept}`),
      html("h2", { id: "concept-name" }, html("bdi", {}, title))),
    html("nav", { "aria-label": "Concepts" },
      step(found?.previous ?? undefined, "ArrowLeft", "Previous concept (←)", "←"),
      step(found?.next ?? undefined, "ArrowRight", "Next concept (→)", "→"),
      step(null, "Escape", "Close (Esc)", "×")));

  if (!found) return html("article", {}, head("This layer has no such concept"));
  const { concept, sentences, sibling, flow } = found;
  return html("article", {},
    head(concept.name),
    conceptSize(concept),
    wordCloud(concept, searchTerms(state.q)),
    tagList(concept),
    sentences.length > 0 && [html("h4", {}, "In context"), html("ul", { class: "sentences" }, sentences.map(sentenceView))],
    flow && flowView(flow, state),
    sibling && [html("h4", {}, "Its sibling in the tree"), conceptCard(sibling, state)]);
}
