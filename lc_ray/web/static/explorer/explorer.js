// The explorer: the report's views and its own, one at a time, under a bar of tabs.

function overviewView(source, run) {
  const link = (target, attributes, ...children) => html("a", { ...attributes, href: fragment(target) }, children);
  const browse = link({ layer: run.layers.at(-1).layer }, {}, "browse the concepts");
  const element = html("div", { class: "overview" },
    headerView(run, browse), notesView(run), alignmentView(run, link), languagesView(run), factsView(run));
  return { element, show() {} };
}

// Each view's name in the URL, its title, and the function that makes it. The digits choose them in this order.
const VIEWS = new Map([
  ["concepts", ["Concepts", conceptBrowser]],
  ["map", ["Map", mapView]],
  ["word", ["Word", wordView]],
  ["sentence", ["Sentence", typedSentenceView]],
  ["overview", ["Alignment", overviewView]],
  ["annotate", ["Annotate", annotateView]],
  ["consolidate", ["Consolidate", consolidateView]],
  ["labels", ["Labels", labelsView]],
  ["explain", ["Explain", explainView]],
]);

function explorerPage(source, run, go) {
  const views = new Map([...VIEWS].map(([name, [, make]]) => [name, make(source, run, go)]));
  const tabs = html("nav", { "aria-label": "Views" });
  const runChanged = html("div", { class: "run-changed" });
  const trial = html("div");
  const stage = html("div", { class: "stage" });
  let shown = null;
  let state = null;

  function show(next) {
    state = next;
    const name = views.has(state.view) ? state.view : "concepts";
    const afresh = shown !== views.get(name);
    const here = { ...state, concept: null, node: null };
    shown = views.get(name);
    fill(tabs, [...VIEWS].map(([view, [title]], i) => html("a", {
      href: fragment({ ...here, view }),
      "aria-current": view === name ? "page" : null,
      "aria-keyshortcuts": i + 1,
      title: `Press ${i + 1}`,
    }, title)));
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
    if (isTyping(event) || event.defaultPrevented || event.repeat || document.querySelector("dialog[open]")) return;
    if (event.key.startsWith("Arrow") && event.target.matches("input")) return;
    const step = { "[": -1, "]": 1 }[event.key];
    const next = step && run.layers[run.layers.indexOf(layerRow(run, state)) + step];
    const target = [...document.querySelectorAll(".topbar a, .stage button")]
      .find((element) => element.getAttribute("aria-keyshortcuts") === event.key && !element.closest("[inert]"));
    if (next || target) event.preventDefault();
    if (next) go({ ...state, layer: next.layer });
    else if (target) target.click();
    else if (/^[\p{L}?]$/u.test(event.key)) stage.querySelector("[name=label]")?.focus();
  }

  addEventListener("keydown", onKey);
  ignoreTypingAhead(stage);
  watchServer(run.edition, () => runChanged.hasChildNodes() || fill(runChanged, html("p", { class: "note", role: "alert" },
    "The run has changed since this page was opened, and its concepts may have other numbers now. Every saved answer is kept. ",
    button("Reload", () => location.reload()))));

  return {
    elements: [
      runChanged,
      html("header", { class: "topbar" },
        html("p", {}, html("b", {}, run.title), " ", html("span", { class: "muted" }, run.model)), tabs),
      trial,
      stage,
    ],
    show,
    concept,
    search() {
      if (!shown.search) go({ ...state, view: "concepts" });
      shown.search.focus();
    },
  };
}

document.body.classList.add("explorer");
startApp(document.getElementById("app"), serverSource, explorerPage);
