// One concept as a card, and the pieces that its own page shares with that.

const CARD_WORDS = 16;
const CARD_TAGS = 4;
const RARER_WORDS = 5;

// Returns the function that draws a word at a size that suits its count among `words`.
// sought(word) says whether to mark it. With onWord, each word is a button that calls it.
function wordDrawer(words, sought, onWord = null) {
  const most = Math.sqrt(Math.max(...words.map(([, count]) => count)));
  const least = Math.sqrt(Math.min(...words.map(([, count]) => count)));
  // By area rather than height. Where all counts are equal, all words are middling.
  const weight = (count) => (most === least ? 0.5 : Math.max(0, Math.sqrt(count) - least) / (most - least));
  return ([word, count]) => [
    html(onWord ? "button" : "bdi", {
      onclick: onWord && (() => onWord(word)),
      dir: "auto",
      class: sought(word) ? "word found" : "word",
      title: plural(count, "occurrence"),
      "--weight": weight(count).toFixed(2),
    }, word),
    " ",
  ];
}

// A concept's commonest words, and then a few rarer ones that show why a search found it.
function wordsToShow(concept, sought, limit) {
  const rarer = concept.words.slice(limit).filter(([word]) => sought(word)).sort(([a], [b]) => sought(b) - sought(a));
  return [...concept.words.slice(0, limit), ...rarer.slice(0, RARER_WORDS)];
}

// A concept of sentences shows keywords, and has no others to list.
function wordCount(concept) {
  return concept.ofSentences ? 0 : concept.types;
}

function wordCloud(concept, sought, limit) {
  const shown = wordsToShow(concept, sought, limit);
  const others = wordCount(concept) - shown.length;
  return html("p", { class: "cloud" },
    shown.map(wordDrawer(shown, sought)),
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
  if (concept.ofSentences) return html("p", { class: "size" }, plural(concept.size, "sentence"));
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
    concept.holds?.[0] > 0 && html("p", { class: "size holds" },
      `${number(concept.holds[0])} of the ${number(concept.holds[1])} with `, html("b", {}, html("bdi", {}, state.q.trim()))),
    labelList(concept),
    wordCloud(concept, soughtIn(state), limit),
    tagList(concept, CARD_TAGS));
}
