// The explorer: the report's views and its own, one at a time, under a bar of tabs.

function overviewView(source, run) {
  const link = (target, attributes, ...children) => html("a", { ...attributes, href: fragment(target) }, children);
  const browse = link({ layer: run.layers.at(-1).layer }, {}, "browse the concepts");
  const element = html("div", { class: "overview" }, headerView(run, browse), notesView(run), alignmentView(run, link), factsView(run));
  return { element, show() {} };
}

const VIEWS = new Map([
  ["concepts", ["Concepts", conceptBrowser]],
  ["map", ["Map", mapView]],
  ["word", ["Word", wordView]],
  ["sentence", ["Sentence", typedSentenceView]],
  ["overview", ["Alignment", overviewView]],
  ["annotate", ["Annotate", annotateView]],
  ["consolidate", ["Consolidate", consolidateView]],
  ["labels", ["Labels", labelsView]],
]);

function explorerPage(source, run, go) {
  const views = new Map([...VIEWS].map(([name, [, make]]) => [name, make(source, run, go)]));
  const tabs = html("nav", { "aria-label": "Views" }), stage = html("div", { class: "stage" });
  let shown = null, state = null;

  function show(next) {
    state = next;
    const name = views.has(state.view) ? state.view : "concepts", afresh = shown !== views.get(name);
    shown = views.get(name);
    fill(tabs, [...VIEWS].map(([view, [title]], i) => html("a", {
      href: fragment({ ...state, view, concept: null, node: null }),
      "aria-current": view === name ? "page" : null,
      "aria-keyshortcuts": i + 1,
      title: `Press ${i + 1}`,
    }, title)));
    if (afresh) fill(stage, shown.element);
    return shown.show(state, afresh);
  }

  // Digits choose a view, [ and ] a layer, and small letters press the button that shows them.
  // Any other letter begins a label.
  addEventListener("keydown", (event) => {
    if (isTyping(event) || event.defaultPrevented || event.repeat || document.querySelector("dialog[open]")) return;
    if (event.key.startsWith("Arrow") && event.target.matches("input")) return;
    const step = { "[": -1, "]": 1 }[event.key];
    const next = step && run.layers[run.layers.findIndex(({ layer }) => layer === state.layer) + step];
    const target = [...document.querySelectorAll(".topbar a, .stage button")]
      .find((element) => element.getAttribute("aria-keyshortcuts") === event.key);
    if (next || target) event.preventDefault();
    if (next) go({ ...state, layer: next.layer });
    else if (target) target.click();
    else if (/^\p{L}$/u.test(event.key)) stage.querySelector("[name=label]")?.focus();
  });

  return {
    elements: [
      html("header", { class: "topbar" },
        html("p", {}, html("b", {}, run.title), " ", html("span", { class: "muted" }, run.model)), tabs),
      stage,
    ],
    show,
    async search() {
      if (!shown.search) await go({ ...state, view: "concepts" });
      shown.search.focus();
    },
  };
}

addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof Refusal)) return;
  event.preventDefault();
  const note = html("p", { class: "note toast", role: "alert" }, event.reason.message);
  (document.querySelector("dialog[open]") ?? document.body).append(note);
  setTimeout(() => note.remove(), 8000);
});

document.body.classList.add("explorer");
startApp(document.getElementById("app"), serverSource, explorerPage);
