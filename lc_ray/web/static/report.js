// The static report: one long page, over the data in this file.

// Says what this file leaves out, and how to see that.
function limitsView(run) {
  const serve = "`lc-ray serve RUN` opens the explorer, which has every word and sentence, a map, and labelling.";
  if (!run.leftOut?.length) return html("p", { class: "muted limits" }, withCode(`This file has only a few of each concept’s sentences. ${serve}`));
  return noteView(`${run.leftOut.join(" ")} ${serve}`);
}

function reportPage(source, run, go) {
  const browser = conceptBrowser(source, run, go);

  function reveal() {
    browser.element.scrollIntoView();
    browser.element.focus({ preventScroll: true });
  }

  const link = (target, attributes, ...children) =>
    html("a", { ...attributes, href: fragment(target), onclick: reveal }, children);

  return {
    elements: [
      headerView(run, link({ layer: run.layers.at(-1).layer }, {}, "browse the concepts ↓")),
      notesView(run),
      limitsView(run),
      alignmentView(run, link),
      languagesView(run),
      browser.element,
      factsView(run),
    ],
    show: browser.show,
    concept: source.concept,
    reveal,
    search() {
      reveal();
      browser.search.focus();
    },
  };
}

startApp(document.getElementById("app"), embeddedSource(JSON.parse(document.getElementById("data").textContent)), reportPage)
  .then((page) => location.hash && !document.querySelector("dialog[open]") && page.reveal());
