// Everyone's answers side by side, and the agreed one.

const VERDICTS = { disputed: "Disputed", single: "One answer", unanimous: "Unanimous", settled: "Consolidated" };

function consolidateView(source, run, go) {
  // What outlives one drawing of the desk. `open` is the question to open, and `place` its row if it has left the list.
  const memory = { shownTo: null, layer: null, verdict: null, open: null, place: 0, scrolled: 0, status: "", problem: "" };
  const search = html("input", {
    type: "search", name: "find", placeholder: "Name, label, annotator or # (press /)", "aria-label": "Find a question",
    autocomplete: "off", spellcheck: "false", oninput: () => memory.onSearch?.(),
  });
  const view = loadedView(go, {
    keys: ["layer"],
    controls: (change) => [layerControl(run, change), { element: search, show() {} }],
    load({ layer }) {
      const by = annotatorName.get();
      return ask("consolidation", { layer, by, annotator: memory.shownTo === by ? "" : by || "?" });
    },
    draw(found, state) {
      if (memory.layer !== state.layer) Object.assign(memory, { layer: state.layer, verdict: null, open: null, place: 0, scrolled: 0 });
      memory.onSearch = null;
      if (!found.questions.length && !found.hidden && !found.undo) return emptyView(memory.status, " Nobody has annotated this layer yet.");
      return consolidationDesk(source, found, state, memory, search, view.reload);
    },
  });
  return view;
}

// A question's labels: the consolidated ones, or failing those all that the annotators gave.
function labelsOfQuestion({ answer, labels, answers }) {
  return answer ? labels : [...new Set(answers.flatMap((given) => given.labels))];
}

function questionMatches(question, query) {
  const { concept, sibling, name, labels, answers } = question;
  const sought = query.match(/^\s*label:(.*)/is)?.[1].split(":").map((level) => level.trim()).join(":").replace(/:+$/, "");
  const isUnder = (label) => !sought || folded(`${label}:`).startsWith(folded(`${sought}:`));
  if (sought !== undefined) return [...labels, ...answers.flatMap((given) => given.labels)].some(isUnder);
  const text = folded([question.question, name, ...labels, ...answers.flatMap((given) => [given.annotator, ...given.labels])].join("\n"));
  const isItsNumber = (term) => [concept, sibling].some((id) => id !== null && term.replace(/^#/, "") === String(id));
  return searchTerms(query).every((term) => isItsNumber(term) || text.includes(term.replace(/(.):$/, "$1")));
}

function questionRow(question, onclick) {
  const labels = labelsOfQuestion(question);
  return button([
    html("span", { class: "id" }, `${question.question.toUpperCase()} #${question.concept}`), " ", html("bdi", {}, question.name),
    html("small", { class: question.answer ? "agreed" : "muted" }, html("bdi", {}, labels.join("; ") || ANSWER_TEXT[question.answer] || "No label")),
  ], onclick, { class: "row" });
}

// useLabel(label) adds a label to the consolidated answer.
function givenAnswersView({ answers }, useLabel) {
  if (!answers.length) return html("p", { class: "muted" }, "No annotator has answered this. The consolidated answer was given directly.");
  return html("table", { class: "panel given" }, answers.map(({ annotator, answer, labels }) => html("tr", {},
    html("th", { scope: "row" }, html("bdi", {}, annotator)),
    html("td", { class: answer }, ANSWER_TEXT[answer]),
    html("td", {}, html("span", { class: "tags" }, labels.map((label) =>
      button(html("bdi", {}, label), () => useLabel(label), { class: "label", title: "Use this label" })))))));
}

function consolidationDesk(source, found, state, memory, search, reload) {
  const { clustering, questions, hidden, undo: offer } = found;
  const { status, problem } = memory;
  const bar = html("div", { class: "desk-bar" });
  const saving = savingPlace(bar);
  const rows = html("div", { class: "panel rows", onscroll: () => (memory.scrolled = rows.scrollTop) });
  const desk = region(html("div", { class: "desk" }));
  const having = (verdict) => questions.filter((question) => question.verdict === verdict && questionMatches(question, search.value));
  let listed = [];

  function redraw(changes) {
    Object.assign(memory, changes);
    reload();
  }

  function aboutOf({ concept, question }) {
    return { layer: state.layer, clustering, concept, question, annotator: "consolidated" };
  }

  async function give(question, answer, labels, as_of) {
    const seen = [question.time, ...question.answers.map(({ time }) => time)].filter((time) => time !== null);
    try {
      const saved = await save("answer", { ...aboutOf(question), answer, labels, seen, as_of });
      const following = listed[listed.indexOf(question) + 1] ?? null;
      redraw({ status: answer ? savedText(answer, saved.labels) : "Taken back", open: following });
    } catch (error) {
      if (error.status !== 409) throw error;
      // Somebody has answered meanwhile. The question is shown again with that answer, and with the labels as typed.
      drafts.set(JSON.stringify(aboutOf(question)), { chosen: labels, text: "", as_of });
      redraw({ problem: `Not saved. ${error.message}`, open: question, verdict: null });
    }
  }

  function undo() {
    if (!offer || desk.element.querySelector(".answer[aria-busy]")) return;
    saving.attempt(async () => redraw({ status: await takeBack(offer), open: offer, verdict: null }));
  }

  function accept() {
    const until = Math.max(...questions.flatMap(({ answers }) => answers.map(({ time }) => time)));
    saving.attempt(async () => {
      const { accepted } = await save("unanimous", { layer: state.layer, clustering, until });
      redraw({ status: `Saved ${plural(accepted, "answer")}` });
    });
  }

  function open(question) {
    Object.assign(memory, { open: question, place: listed.indexOf(question) });
    [...rows.children].forEach((row, i) => row.setAttribute("aria-current", String(i === memory.place)));
    desk.load(() => askedConcepts(source, state, clustering, question), (drawConcepts) => {
      const move = (step) => listed[memory.place + step] && open(listed[memory.place + step]);
      const form = answerForm(aboutOf(question), question, found, { save: (...given) => give(question, ...given), undo, move });
      const takeOff = () => saving.attempt(() => give(question, null, [], found.as_of));
      return [
        form.element,
        givenAnswersView(question, form.add),
        question.answer && html("p", {}, button("Take the consolidated answer back", onSingleClick(takeOff))),
        drawConcepts(),
      ];
    });
  }

  // Without a chosen verdict, that of the question to open is shown, or else the first that has any questions.
  function showList(changes = {}) {
    Object.assign(memory, changes);
    const toOpen = questions.find((question) => isSameQuestion(question, memory.open));
    memory.verdict ??= toOpen?.verdict ?? Object.keys(VERDICTS).find((verdict) => having(verdict).length) ?? "disputed";
    listed = having(memory.verdict);
    const unanimous = questions.filter(({ verdict }) => verdict === "unanimous").length;
    fill(bar,
      Object.entries(VERDICTS).map(([verdict, text]) =>
        button(`${text} (${number(having(verdict).length)})`, () => showList({ verdict, open: null, place: 0, scrolled: 0 }), {
          "aria-pressed": String(verdict === memory.verdict),
        })),
      html("span", { class: "saved muted", role: "status" }, status),
      undoButton(offer, undo),
      acceptOwnButton(found.alone, { layer: state.layer, clustering }, saving.attempt, (accepted) => redraw({ status: accepted, verdict: null })),
      unanimous > 0 && !hidden && button(`Accept ${number(unanimous)} unanimous`, onSingleClick(accept), { class: "primary" }));
    fill(rows, listed.length ? listed.map((question) => questionRow(question, () => open(question))) : emptyView("None here."));
    if (listed.length) open(listed.includes(toOpen) ? toOpen : listed[Math.min(memory.place, listed.length - 1)]);
    else desk.clear();
    // The list can be scrolled only once it is on the page.
    queueMicrotask(() => (rows.scrollTop = memory.scrolled));
  }

  // A search stays with the verdict that is shown, unless it finds nothing there.
  const onSearch = () => showList({ verdict: having(memory.verdict).length ? memory.verdict : null, open: null, place: 0, scrolled: 0 });
  showList({ status: "", problem: "", onSearch });
  return [
    html("div", { class: "team" }, found.progress.map(([name, done]) =>
      html("span", {}, html("bdi", {}, name), " ", progressBar(done, Math.max(done, found.asked))))),
    hidden > 0 && html("p", { class: "note" }, `The answers to ${plural(hidden, "question")} are hidden until you have finished your own. `,
      button("I am not annotating: show them", () => redraw({ shownTo: annotatorName.get(), verdict: null, open: null }), { class: "quiet" })),
    bar,
    saving.problem,
    problem && html("p", { class: "note conflict", role: "alert" }, problem),
    html("div", { class: "split" }, rows, desk.element),
  ];
}
