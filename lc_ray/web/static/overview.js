// The top and the bottom of the page: what the run is, its notes, and how it was made.

const CORPUS_FILES_NAMED = 3;

function headerView(run, browseLink) {
  const others = run.corpus.length - CORPUS_FILES_NAMED;
  const corpus = run.corpus.slice(0, CORPUS_FILES_NAMED).join(", ");
  const counts = [
    ["sentences", run.counts.sentences],
    ["words", run.counts.words],
    ["occurrences clustered", run.counts.occurrences],
    ["word types", run.counts.word_types],
  ];
  return html("header", { class: "masthead" },
    html("div", {},
      html("p", { class: "eyebrow" }, "Latent concepts"),
      html("h1", {}, run.title),
      html("p", { class: "muted" },
        html("strong", {}, run.model), " on ",
        html("span", { title: run.corpus.join("\n") }, corpus, others > 0 && ` and ${number(others)} more`),
        " · ", browseLink)),
    html("dl", { class: "counts" },
      counts.map(([name, count]) => html("div", {}, html("dt", {}, name), html("dd", {}, number(count))))));
}

function notesView(run) {
  // A note may name flags, so it says which command they belong to.
  return run.notes.map((note) => noteView(/(^|\s)--[a-z]/.test(note) ? `From \`lc-ray run\`: ${note}` : note));
}

// link(state, attributes, ...children) makes a link to the concepts that a state selects.
function alignmentView(run, link) {
  return html("section", { id: "alignment" },
    html("h2", {}, "What the concepts align with"),
    html("p", { class: "muted" },
      "A concept is a cluster of word occurrences. It aligns with a tag when at least ",
      `${number(run.threshold * 100)}% of them carry that tag.`),
    figureView(run),
    tableView(run, link));
}

function factsView(run) {
  const list = (title, pairs) => html("div", {},
    html("h2", {}, title),
    html("dl", { class: "facts" },
      pairs.map(([name, value]) => [html("dt", {}, name), html("dd", {}, String(value))])));
  return html("section", { id: "facts", class: "columns" },
    list("Tag sets", run.tagsets.map(({ name, description }) => [name, description])),
    list("How this run was made", run.facts),
    run.methods && methodsView(run.methods));
}

function methodsView({ text, references, advice }) {
  return html("div", { id: "methods" },
    html("h2", {}, "A methods paragraph"),
    html("p", { class: "muted" }, advice),
    html("p", {}, text),
    html("ul", { class: "muted" }, references.map((reference) => html("li", {}, reference))));
}
