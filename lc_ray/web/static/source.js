// The views read a run only through a source: an object with the methods below. They are
// asynchronous so that a server can stand behind them. This source answers from data in the page:
//
//   title, model, corpus: [name], threshold, facts: [[name, value]], notes: [text], leftOut: [text]
//   counts: {sentences, words, occurrences, word_types}
//   tagsets: [{name, description}]
//   layers: [{layer, k, clustering, aligned, CHANCE, one_word, by_union, by_union_CHANCE, unexplained, large, narrow,
//             concepts: [concept],
//             tagsets: {name: {aligned, CHANCE, coverage?, tags_aligned?, tags_present?, only_by_union?}}}]
//   CHANCE: chance?, chance_low?, chance_high?, p_value?
//   concept: {concept, name, size, types, words: [[word, count]], tags: [[tagset, tag, share]],
//             unions: [[tagset, [tag], share]], flow?: {fate, to: [[next layer's concept, share]]},
//             ofSentences? (its words are then keywords), sibling?, stability?,
//             examples: [example], ofWords: [for each of the first words, an example or 0],
//             holds? (how many occurrences it has of the word that was sought, and how many there are)}
//   example: [place in sentences, first character, last character + 1]
//   sentences: [text]
//
// A field marked ? may be null. A large run's report lacks some words and concepts, and leftOut says which.
// The explorer's source adds more: see explorer/source.js.

// Explained concepts whose words recur read best; those with the most words tend to be catch-alls.
const appeal = ({ size, types, tags }) => (types >= 5 && tags.length > 0 ? size / Math.max(types, 15) : 0);

const ORDERS = {
  suggested: (a, b) => appeal(b) - appeal(a) || ORDERS.types(a, b),
  types: (a, b) => b.types - a.types || b.size - a.size,
  size: (a, b) => b.size - a.size || b.types - a.types,
  stability: (a, b) => (b.stability ?? -1) - (a.stability ?? -1) || b.types - a.types,
};

function passes(concept, filter) {
  if (filter === "aligned") return concept.tags.length > 0;
  if (filter === "union") return concept.unions.length > 0;
  if (filter === "unexplained") return concept.tags.length + concept.unions.length === 0;
  return !filter || concept.tags.some(([tagset]) => TAGSET_FILTER + tagset === filter);
}

function embeddedSource(data) {
  const layers = new Map(data.layers.map((row) => [row.layer, row.concepts]));
  const texts = new Map();

  // A concept's words, tags and unions, one a line, so that a whole line is an exact match.
  function textOf(concept) {
    if (!texts.has(concept)) {
      const lines = [
        ...concept.words.map(([word]) => word),
        ...concept.tags.flatMap(([tagset, tag]) => [tag, `${tagset}:${tag}`]),
        ...concept.unions.flatMap(([tagset, tags]) => [...tags, `${tagset}:${tags.join(" + ")}`]),
      ];
      texts.set(concept, folded(`\n${lines.join("\n")}\n`));
    }
    return texts.get(concept);
  }

  function matchesWhole(concept, term) {
    if (term.replace(/^#/, "") === String(concept.concept)) return true;
    if (term === "unexplained" && passes(concept, "unexplained")) return true;
    return textOf(concept).includes(`\n${term}\n`);
  }

  // Counts a term's occurrences in some concepts: as it was typed, in any letter case, and within any word.
  function countsOf(term, concepts) {
    return concepts.map((concept) => {
      const counts = [0, 0, 0];
      if (!textOf(concept).includes(folded(term))) return counts;
      for (const [word, count] of concept.words) {
        for (let level = 3 - closeness(word, term); level < 3; level += 1) counts[level] += count;
      }
      return counts;
    });
  }

  // Every term must match. Whole words and tags come before parts of them. Unless the reader has chosen an order, the
  // concept that holds most of the words leads.
  function select({ layer, q, filter, sort }) {
    const terms = searchTerms(q);
    const rows = layers.get(layer).map((concept) => ({ concept, shares: [0, 0, 0] }));
    for (const term of typedTerms(q)) {
      const counts = countsOf(term, layers.get(layer));
      const totals = [0, 1, 2].map((level) => counts.reduce((sum, own) => sum + own[level], 0));
      rows.forEach((row, i) => {
        row.shares = row.shares.map((share, level) => share + counts[i][level] / Math.max(1, totals[level]));
        row.holds = terms.length === 1 ? [counts[i][0], totals[0]] : null;
      });
    }
    const matches = (concept, term) => matchesWhole(concept, term) || textOf(concept).includes(term);
    const byShares = (a, b) => b.shares.map((share, level) => share - a.shares[level]).find((gap) => Math.abs(gap) > 1e-9);
    return rows
      .filter(({ concept }) => passes(concept, filter) && terms.every((term) => matches(concept, term)))
      .map((row) => ({ ...row, whole: terms.filter((term) => matchesWhole(row.concept, term)).length }))
      .sort((a, b) => b.whole - a.whole || (sort === "suggested" && byShares(a, b)) ||
        ORDERS[sort](a.concept, b.concept) || a.concept.concept - b.concept.concept)
      // Without every word, the file can't tell how many occurrences there are in all.
      .map(({ concept, holds }) => ({ ...concept, holds: data.leftOut.length || concept.ofSentences ? null : holds }));
  }

  function find(layer, id) {
    return layers.get(layer).find((concept) => concept.concept === id) ?? null;
  }

  // Characters are counted as Python counts them, and not in JavaScript's 16-bit units.
  function sentenceOf([place, start, stop]) {
    const characters = [...data.sentences[place]];
    const piece = (from, to) => characters.slice(from, to).join("");
    return { written: [piece(0, start), piece(start, stop), piece(stop)] };
  }

  return {
    // Everything but the concepts and sentences, with the layers in order.
    async run() {
      const { sentences, ...run } = data;
      return {
        ...run,
        layers: data.layers
          .map(({ concepts, ...row }) => ({ ...row, listed: concepts.length }))
          .sort((a, b) => a.layer - b.layer),
        hasStability: data.layers.some((row) => row.concepts.some((concept) => concept.stability != null)),
      };
    },

    // One stretch of the concepts that the state selects, and how many there are in all.
    async concepts(state, offset, limit) {
      const selected = select(state);
      return { total: selected.length, concepts: selected.slice(offset, offset + limit) };
    },

    // One stretch of the words of the state's concept, and how many the source has.
    async words(state, offset, limit) {
      const { words } = find(state.layer, state.concept);
      return { total: words.length, words: words.slice(offset, offset + limit) };
    },

    // The sentences that the file has of the state's word in its concept, or of any word for the empty one.
    async sentences({ layer, concept, word }) {
      const { words, examples, ofWords } = find(layer, concept);
      const own = word && ofWords[words.findIndex(([listed]) => listed === word)];
      const others = examples.filter((example) => String(example) !== String(own));
      const sentences = [...(own ? [own] : []), ...others].map(sentenceOf)
        .filter(({ written: [, marked] }, i) => !word || (own && i === 0) || marked === word);
      return { total: sentences.length, sentences };
    },

    // The state's concept with its sentences, its sibling, where it goes and its neighbours in the list; or null.
    async concept(state) {
      const concept = find(state.layer, state.concept);
      if (!concept) return null;
      const selected = select(state);
      const place = selected.findIndex((other) => other.concept === concept.concept);
      const following = Math.min(...[...layers.keys()].filter((layer) => layer > state.layer));
      const leftOut = (id) => ({ concept: id, name: `#${id}, which this file leaves out` });
      return {
        concept,
        flow: concept.flow && {
          layer: following,
          fate: concept.flow.fate,
          to: concept.flow.to.map(([id, share]) => ({ concept: find(following, id) ?? leftOut(id), share })),
        },
        sibling: find(state.layer, concept.sibling),
        sentences: concept.examples.map(sentenceOf),
        previous: selected[place - 1]?.concept ?? null,
        next: place < 0 ? null : (selected[place + 1]?.concept ?? null),
      };
    },
  };
}
