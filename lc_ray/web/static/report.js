// The static report: one long page, over the data in this file.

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
      alignmentView(run, link),
      browser.element,
      factsView(run),
    ],
    show: browser.show,
    reveal,
    search() {
      reveal();
      browser.search.focus();
    },
  };
}

startApp(document.getElementById("app"), embeddedSource(JSON.parse(document.getElementById("data").textContent)), reportPage)
  .then(({ page, dialog }) => location.hash && !dialog.open && page.reveal());
