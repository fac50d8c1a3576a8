// The explorer: the report's views and its own, one at a time, under a bar of groups and their tabs.

function overviewView(source, run) {
  const link = (target, attributes, ...children) => html("a", { ...attributes, href: fragment(target) }, children);
  const browse = link({ layer: run.layers.at(-1).layer }, {}, "browse the concepts");
  const element = html("div", { class: "overview" },
    headerView(run, browse), notesView(run), alignmentView(run, link), languagesView(run), factsView(run));
  return { element, show() {} };
}

// The views in their groups. Each has its name in the URL, its title, the digit that chooses it, the function that makes
// it, and what it is for.
const VIEWS = [
  ["Browse", "concepts", "Concepts", "1", conceptBrowser, "A concept is a cluster of words in context that the model treats alike."],
  ["Browse", "map", "Map", "2", mapView, "Which concepts lie near each other."],
  ["Browse", "word", "Word", "3", wordView, "The concepts that one word falls in."],
  ["Browse", "overview", "Alignment", "5", overviewView, "How many concepts match a linguistic category."],
  ["Ask", "sentence", "Sentence", "4", typedSentenceView, "The concept of each word that you type."],
  ["Ask", "explain", "Explain", "9", explainView, "The words and concepts behind a prediction."],
  ["Ask", "find", "Find", "0", findView, "The concept that best fits a list of words."],
  ["Label", "annotate", "Annotate", "6", annotateView, "Say whether concepts are meaningful, and name them."],
  ["Label", "consolidate", "Consolidate", "7", consolidateView, "Settle on one answer where several people have given theirs."],
  ["Label", "labels", "Labels", "8", labelsView, "The labels in use, to rename or merge."],
  ["BCN", "search", "Search", null, bcnSearchView, "Find texts in a corpus whose words have concepts."],
  ["BCN", "compare", "Compare", null, bcnCompareView, "What one part of that corpus has more of."],
].map(([group, name, title, key, make, purpose]) => ({ group, name, title, key, make, purpose }));

function explorerPage(source, run, go) {
  const listed = VIEWS.filter(({ group }) => !run.isBcnAlone || group === "BCN");
  const views = new Map(listed.map(({ name, make }) => [name, make(source, run, go)]));
  // A group opens at the view that was last used in it.
  const lastUsed = new Map(listed.toReversed().map(({ group, name }) => [group, name]));
  const groups = html("nav", { "aria-label": "Groups of views" });
  const tabs = html("nav", { class: "tabs", "aria-label": "Views" });
  const runChanged = html("div", { class: "run-changed" });
  const trial = html("div");
  const stage = html("div", { class: "stage" });
  let shown = null;
  let state = null;

  function show(next) {
    state = next;
    const { name, group, purpose } = listed.find((view) => view.name === state.view) ?? listed[0];
    const afresh = shown !== views.get(name);
    const here = { ...state, concept: null, node: null };
    shown = views.get(name);
    lastUsed.set(group, name);
    fill(groups, [...new Set(listed.map((view) => view.group))].map((own) =>
      html("a", { href: fragment({ ...here, view: lastUsed.get(own) }), "aria-current": own === group ? "true" : null }, own)));
    fill(tabs,
      listed.filter((view) => view.group === group).map((view) => html("a", {
        href: fragment({ ...here, view: view.name }),
        "aria-current": view.name === name ? "page" : null,
        "aria-keyshortcuts": view.key,
        title: view.key && `Press ${view.key}`,
      }, view.title)),
      html("span", { class: "muted" }, purpose));
    fill(trial, state.k !== null && name !== "concepts" && noteView(
      `This view shows the run’s own ${plural(layerRow(run, state).k, "concept")}. Your trial K of ${number(state.k)} applies only to the list of concepts. `,
      html("a", { href: fragment({ ...here, k: null }) }, "End the trial")));
    if (afresh) fill(stage, shown.element);
    return shown.show(state, afresh);
  }

  // A view with a sequence of its own, such as a word's concepts, keeps the arrows within that and has no search.
  async function concept(asked) {
    const view = shown;
    const inView = view.sequence ? { ...asked, q: asked.view === "word" ? asked.word : "", filter: "" } : asked;
    const [found, sequence] = await Promise.all([source.concept(inView), view.sequence?.()]);
    if (found && sequence) {
      const place = asked.k === null ? sequence.indexOf(asked.concept) : -1;
      found.previous = place < 0 ? null : sequence[place - 1];
      found.next = place < 0 ? null : sequence[place + 1];
    }
    if (found?.agreed) found.labelsView = conceptLabels(found, asked, () => view.reload?.());
    if (found?.agreed) found.promotedView = promotedView(asked);
    return found;
  }

  // Digits choose a view, [ and ] a layer, and some other keys the button that has them. A letter begins a label.
  function onKey(event) {
    if (isTyping(event) || event.defaultPrevented || event.repeat || document.querySelector("dialog:modal")) return;
    if (event.key.startsWith("Arrow") && event.target.matches("input")) return;
    const step = { "[": -1, "]": 1 }[event.key];
    const next = step && run.layers[run.layers.indexOf(layerRow(run, state)) + step];
    const view = listed.find(({ key }) => key === event.key);
    const target = [...stage.querySelectorAll("button")]
      .find((element) => element.getAttribute("aria-keyshortcuts") === event.key && !element.closest("[inert]"));
    if (next || view || target) event.preventDefault();
    if (next) go({ ...state, layer: next.layer, concept: null, node: null });
    else if (view) go({ ...state, view: view.name, concept: null, node: null });
    else if (target) target.click();
    else if (/^[\p{L}?]$/u.test(event.key)) stage.querySelector("[name=label]")?.focus();
  }

  for (const [word, answer] of Object.entries(run.answerWords ?? {})) SHORTHANDS.set(word, answer);
  addEventListener("keydown", onKey);
  ignoreTypingAhead(stage);
  watchServer(run.edition, () => runChanged.hasChildNodes() || fill(runChanged, html("p", { class: "note", role: "alert" },
    "The run has changed since this page was opened, and its concepts may have other numbers now. Every saved answer is kept. ",
    button("Reload", () => location.reload()))));

  return {
    elements: [
      runChanged,
      html("header", { class: "topbar" },
        html("p", {}, html("b", {}, run.title), " ", html("span", { class: "muted" }, run.model)), groups),
      tabs,
      trial,
      stage,
    ],
    show,
    concept,
    isBeside: ({ view }) => view === "map",
    search() {
      if (!shown.search) go({ ...state, view: listed[0].name });
      shown.search.focus();
    },
  };
}

document.body.classList.add("explorer");
startApp(document.getElementById("app"), serverSource, explorerPage);
