// The source that asks the server. Beyond the report's fields:
//
//   run: served, edition, answerWords: {word: answer}, layers: [{mostK?}], bcn?, isBcnAlone?
//   concept: labels: [{label, model?, score?, prompt?}]; a branch of the tree has node and k in place of concept
//   concepts(state): notes: [text], labels: [those that a half-typed one may be]
//   concept(state): origin?, agreed?: {clustering, answer?, labels, time?, as_of}
//   relatives(state): nearest?: [concept], tree?: {sibling, parent, parts: [concept]}

const serverSource = {
  hasEverything: true,
  run: () => ask("run"),
  concepts: (state, offset, limit) => ask("concepts", { ...state, offset, limit }),
  concept: (state) => ask("concept", { ...state, word: null, relatives: false }).catch((error) => {
    if (error.status !== 404) throw error;
    return null;
  }),
  relatives: (state) => ask("relatives", state),
  words: (state, offset, limit) => ask("words", { ...state, offset, limit }),
  sentences: (state) => ask("sentences", state),
};
