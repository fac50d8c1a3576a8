// The views read a run only through a source: an object with the three methods below. They are
// asynchronous so that a server can stand behind them. This source answers from data in the page:
//
//   title, model, corpus: [name], threshold, facts: [[name, value]], notes: [text]
//   counts: {sentences, words, occurrences, word_types}
//   tagsets: [{name, description}]
//   layers: [{layer, k, aligned, by_union, unexplained, large, narrow, concepts: [concept],
//             tagsets: {name: {aligned, chance, coverage?, tags_aligned?, tags_present?,
//                              by_union?, by_union_chance?}}}]
//   concept: {concept, name, size, types, words: [[word, count]], tags: [[tagset, tag, share]],
//             unions: [[tagset, [tag], share]], flow?: {fate, to: [[next layer's concept, share]]},
//             sibling?, stability?, examples: [[sentence_id, position]]}
//   sentences: {sentence_id: [word]}
//
// A field marked ? may be null. The explorer's source adds more: see explorer/source.js.

// Explained concepts whose words recur read best; those with the most words tend to be catch-alls.
const appeal = ({ size, types, tags }) => (types >= 5 && tags.length > 0 ? size / Math.max(types, 15) : 0);

const ORDERS = {
  suggested: (a, b) => appeal(b) - appeal(a) || ORDERS.types(a, b),
  types: (a, b) => b.types - a.types || b.size - a.size,
  size: (a, b) => b.size - a.size || b.types - a.types,
  stability: (a, b) => (b.stability ?? -1) - (a.stability ?? -1) || b.types - a.types,
};

function searchTerms(query) {
  return query.toLowerCase().split(/\s+/).filter(Boolean);
}

function passes(concept, filter) {
  if (filter === "aligned") return concept.tags.length > 0;
  if (filter === "union") return concept.unions.length > 0;
  if (filter === "unexplained") return concept.tags.length + concept.unions.length === 0;
  return !filter || concept.tags.some(([tagset]) => TAGSET_FILTER + tagset === filter);
}

function embeddedSource(data) {
  const layers = new Map(data.layers.map((row) => [row.layer, row.concepts]));
  const texts = new Map();

  // A concept's words and tags, one a line, so that a whole line is an exact match.
  function textOf(concept) {
    if (!texts.has(concept)) {
      const tags = concept.tags.flatMap(([tagset, tag]) => [tag, `${tagset}:${tag}`]);
      const lines = [...concept.words.map(([word]) => word), ...tags];
      texts.set(concept, `\n${lines.join("\n").toLowerCase()}\n`);
    }
    return texts.get(concept);
  }

  // Every term must match. Whole words and tags come before parts of them.
  function select({ layer, q, filter, sort }) {
    const terms = searchTerms(q);
    return layers
      .get(layer)
      .filter((concept) => passes(concept, filter) && terms.every((term) => textOf(concept).includes(term)))
      .map((concept) => [terms.filter((term) => textOf(concept).includes(`\n${term}\n`)).length, concept])
      .sort(([exactA, a], [exactB, b]) => exactB - exactA || ORDERS[sort](a, b) || a.concept - b.concept)
      .map(([, concept]) => concept);
  }

  return {
    // Everything but the concepts and sentences, with the layers in order.
    async run() {
      const { sentences, ...run } = data;
      return {
        ...run,
        layers: data.layers.map(({ concepts, ...row }) => row).sort((a, b) => a.layer - b.layer),
        hasStability: data.layers.some((row) => row.concepts.some((concept) => concept.stability != null)),
      };
    },

    // One stretch of the concepts that the state selects, and how many there are in all.
    async concepts(state, offset, limit) {
      const selected = select(state);
      return { total: selected.length, concepts: selected.slice(offset, offset + limit) };
    },

    // The state's concept with its sentences, its sibling, where it goes and its neighbours in the list; or null.
    async concept(state) {
      const find = (id, layer = state.layer) => layers.get(layer).find((concept) => concept.concept === id) ?? null;
      const concept = find(state.concept);
      if (!concept) return null;
      const selected = select(state);
      const place = selected.indexOf(concept);
      const following = Math.min(...[...layers.keys()].filter((layer) => layer > state.layer));
      return {
        concept,
        flow: concept.flow && {
          layer: following,
          fate: concept.flow.fate,
          to: concept.flow.to.map(([id, share]) => ({ concept: find(id, following), share })),
        },
        sibling: find(concept.sibling),
        sentences: concept.examples.map(([id, position]) => ({ words: data.sentences[id], position })),
        previous: selected[place - 1]?.concept ?? null,
        next: place < 0 ? null : (selected[place + 1]?.concept ?? null),
      };
    },
  };
}
