// Keeps a page and the dialog of one concept in step with the URL fragment.

// makePage(source, run, go) returns {elements, show(state), concept(state), search(state), isBeside?(state)}.
// isBeside says that a concept opens in a panel beside the view, which stays in use, and not over it.
// go(state, {replace}) moves to another state. This resolves to the page, once that is shown.
async function startApp(root, source, makePage) {
  const run = await new Promise((resolve) => region(root).load(source.run, resolve));
  for (const { layer, clustering } of run.layers) stamps.set(layer, clustering?.slice(0, 6));
  const page = makePage(source, run, go);
  const ignored = html("div", { class: "ignored" });
  const article = region(html("article"));
  const dialog = html("dialog", {
    "aria-labelledby": "concept-name",
    tabindex: "-1",
    // A click on the backdrop has the dialog itself as its target.
    onclick: (event) => event.target === dialog && dialog.matches(":modal") && closeConcept(),
    oncancel: closeConcept,
  }, article.element);
  // How far the reader had scrolled in each list or view, by its address.
  const scrolled = new Map();
  const placeOf = (one) => fragment({ ...one, concept: null, node: null });
  let state = null;
  let isSettled = false;

  // Typing replaces the history entry, so that Back doesn't undo a search letter by letter.
  function go(next, { replace = false } = {}) {
    history[replace ? "replaceState" : "pushState"](null, "", fragment(next));
    return show();
  }

  function closeConcept() {
    return go({ ...state, concept: null, node: null });
  }

  async function show() {
    const before = state;
    // Only an entry that was shown before has a state, so this tells Back and Forward from a link.
    const isReturn = history.state !== null;
    history.replaceState("shown", "");
    if (before && isSettled) scrolled.set(placeOf(before), scrollY);
    state = readState(run);
    const asked = state;
    isSettled = false;
    fill(ignored, asked.ignored.map((text) => noteView(text)));

    const showing = page.show(asked);
    const opening = showConcept(asked);
    await showing;
    if (asked !== state) return;
    const hasMoved = before && placeOf(before) !== placeOf(asked);
    if (hasMoved && (isReturn || before.view !== asked.view)) scrollTo(0, scrolled.get(placeOf(asked)) ?? 0);
    isSettled = true;
    await opening;
  }

  async function showConcept(asked) {
    if (!namesAConcept(asked)) {
      dialog.close();
      return article.clear();
    }
    const isBeside = Boolean(page.isBeside?.(asked));
    if (dialog.open && isBeside === dialog.matches(":modal")) dialog.close();
    dialog.classList.toggle("beside", isBeside);
    if (!dialog.open && isBeside) dialog.show();
    else if (!dialog.open) dialog.showModal();
    dialog.focus({ preventScroll: true });
    const isDrawn = await article.load(() => page.concept(asked), (found) => conceptView(found, asked, go, source, run));
    if (isDrawn) dialog.scrollTop = 0;
  }

  function onKey(event) {
    if (isTyping(event) || event.defaultPrevented) return;
    if (dialog.matches("[open].beside") && event.key === "Escape") {
      closeConcept();
    } else if (dialog.open && event.key.startsWith("Arrow") && !event.target.matches("input")) {
      if (!article.element.inert) dialog.querySelector(`[aria-keyshortcuts="${event.key}"]`)?.click();
    } else if (!dialog.matches(":modal") && event.key === "/") {
      event.preventDefault();
      page.search(state);
    }
  }

  history.scrollRestoration = "manual";
  fill(root, ignored, page.elements, dialog);
  addEventListener("hashchange", show);
  addEventListener("keydown", onKey);
  await show();
  return page;
}

function isTyping(event) {
  return event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=radio]), select, textarea");
}
