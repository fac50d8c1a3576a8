// Puts the views together and keeps them in step with the URL fragment.

async function startApp(root, source) {
  const run = await source.run();
  const browser = conceptBrowser(source, run, go);
  const dialog = html("dialog", {
    "aria-labelledby": "concept-name",
    tabindex: "-1",
    // A click on the backdrop has the dialog itself as its target.
    onclick: (event) => event.target === dialog && closeConcept(),
    oncancel: closeConcept,
  });
  let state = null;

  // Typing replaces the history entry, so that Back doesn't undo a search letter by letter.
  function go(next, { replace = false } = {}) {
    history[replace ? "replaceState" : "pushState"](null, "", fragment(next));
    return show();
  }

  function closeConcept() {
    return go({ ...state, concept: null });
  }

  async function show() {
    const asked = (state = readState(run));
    await browser.show(asked);
    const found = asked.concept === null ? null : await source.concept(asked);
    if (asked !== state) return;
    if (asked.concept === null) {
      dialog.close();
      return;
    }
    fill(dialog, conceptView(found, asked, go));
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
    dialog.focus();
  }

  function revealConcepts() {
    browser.element.scrollIntoView();
    browser.element.focus({ preventScroll: true });
  }

  function conceptsLink(target, attributes, ...children) {
    return html("a", { ...attributes, href: fragment(target), onclick: revealConcepts }, children);
  }

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input[type=search], select")) return;
    if (dialog.open && event.key.startsWith("Arrow")) {
      dialog.querySelector(`[aria-keyshortcuts="${event.key}"]`)?.click();
    } else if (!dialog.open && event.key === "/") {
      event.preventDefault();
      revealConcepts();
      browser.search.focus();
    }
  }

  fill(root,
    headerView(run, conceptsLink({ layer: run.layers.at(-1).layer }, {}, "browse the concepts ↓")),
    notesView(run),
    html("section", { id: "alignment" },
      html("h2", {}, "What the concepts align with"),
      html("p", { class: "muted" },
        "A concept is a cluster of word occurrences. It aligns with a tag when at least ",
        `${number(run.threshold * 100)}% of them carry that tag.`),
      figureView(run),
      tableView(run, conceptsLink)),
    browser.element,
    factsView(run),
    dialog);

  addEventListener("hashchange", show);
  addEventListener("keydown", onKey);
  await show();
  if (location.hash && !dialog.open) revealConcepts();
}
