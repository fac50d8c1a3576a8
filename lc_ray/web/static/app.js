// Keeps a page and the dialog of one concept in step with the URL fragment.

// makePage(source, run, go) returns {elements, show(state), search()}; go(state, {replace}) moves to another state.
async function startApp(root, source, makePage) {
  const run = await source.run();
  const page = makePage(source, run, go);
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
    return go({ ...state, concept: null, node: null });
  }

  async function show() {
    const asked = (state = readState(run));
    const open = asked.concept !== null || asked.node !== null;
    if (!open) dialog.close();
    const [, found] = await Promise.all([page.show(asked), open && source.concept(asked)]);
    if (asked !== state || !open) return;
    fill(dialog, conceptView(found, asked, go, source));
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
    dialog.focus();
  }

  function onKey(event) {
    if (isTyping(event)) return;
    if (dialog.open && event.key.startsWith("Arrow")) {
      dialog.querySelector(`[aria-keyshortcuts="${event.key}"]`)?.click();
    } else if (!dialog.open && event.key === "/") {
      event.preventDefault();
      page.search(state);
    }
  }

  fill(root, page.elements, dialog);
  addEventListener("hashchange", show);
  addEventListener("keydown", onKey);
  await show();
  return { page, dialog };
}

function isTyping(event) {
  return event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=radio]), select");
}
