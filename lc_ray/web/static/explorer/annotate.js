// An annotator's way through the sample.

function annotateView(source, run, go) {
  // What outlives one drawing of the desk: the question that is open in each layer, the last message, and why a name
  // was refused.
  const memory = { open: new Map(), status: "", problem: "", hasSeenGuidelines: false };
  const view = loadedView(go, {
    keys: ["layer"],
    controls: (change) => [layerControl(run, change)],
    load: ({ layer }) => annotatorName.get() && ask("questions", { layer, annotator: annotatorName.get() }).catch((error) => {
      if (error.status !== 400) throw error;
      annotatorName.set("");
      memory.problem = error.message;
    }),
    draw: (found, state) => (found ? annotationDesk(source, found, state, memory, view.reload, rename) : nameForm(memory, rename)),
  });

  function rename(name) {
    annotatorName.set(name);
    memory.open.clear();
    view.reload();
  }

  return view;
}

function nameForm(memory, rename) {
  const { problem } = memory;
  Object.assign(memory, { problem: "", hasSeenGuidelines: true });
  const input = html("input", {
    name: "annotator", "aria-label": "Your name", placeholder: "Your name", required: true,
    oninput: () => input.setCustomValidity(input.value.trim().toLowerCase() === "consolidated" ? "That name is kept for the agreed answers." : ""),
  });
  queueMicrotask(() => input.focus());
  return html("form", { class: "welcome panel", onsubmit: (event) => (event.preventDefault(), rename(input.value.trim())) },
    html("h2", {}, "Annotate concepts"),
    html("p", { class: "muted" }, "Everyone gets the same sample, and nobody sees another’s answers here. Use the same name next time to go on where you stopped."),
    html("div", { class: "buttons" }, input, html("button", { class: "primary" }, "Start")),
    problem && noteView(problem),
    guidelinesView(true));
}

function annotationDesk(source, found, state, memory, reload, rename) {
  const { clustering, questions } = found;
  const annotator = annotatorName.get();
  const bar = html("div", { class: "desk-bar" });
  const undoing = savingPlace(bar);
  const desk = region(html("div", { class: "desk" }));
  let { vocabulary, alone, undo: offer } = found;
  let { status } = memory;
  let at = 0;
  memory.status = "";

  function nextOpen(from) {
    const open = questions.flatMap(({ answer }, i) => (answer ? [] : [i]));
    return open.find((i) => i >= from) ?? open[0] ?? questions.length;
  }

  function aboutOf({ concept, question }) {
    return { layer: state.layer, clustering, concept, question, annotator };
  }

  async function give(question, answer, labels, as_of) {
    const saved = await save("answer", { ...aboutOf(question), answer, labels, as_of });
    Object.assign(question, { answer: saved.answer, labels: saved.labels });
    vocabulary = saved.vocabulary;
    offer = saved.undo;
    alone = saved.alone;
    status = savedText(answer, saved.labels);
    const next = nextOpen(questions.indexOf(question) + 1);
    if (!saved.renamed) return open(next);
    // The other questions' labels are as they were spelled before a rename.
    memory.status = status;
    memory.open.set(state.layer, questions[next]);
    reload();
  }

  // While an answer is being saved, the page doesn't know yet what there is to undo or where it will be.
  const isSaving = () => desk.element.querySelector(".answer[aria-busy]") !== null;

  function undo() {
    if (!offer || isSaving()) return;
    undoing.attempt(async () => {
      memory.status = await takeBack(offer);
      memory.open.set(state.layer, offer);
      reload();
    });
  }

  function onAccepted(accepted) {
    memory.status = accepted;
    reload();
  }

  function move(step) {
    if (!isSaving() && questions[at + step]) open(at + step);
  }

  function open(index) {
    const question = questions[index];
    at = index;
    memory.open.set(state.layer, question);
    fill(bar,
      progressBar(questions.filter(({ answer }) => answer).length, questions.length),
      html("span", { class: "saved muted", role: "status" }, status),
      acceptOwnButton(alone, { layer: state.layer, clustering }, undoing.attempt, onAccepted),
      build(undoButton(offer, undo), {}, [" ", html("kbd", {}, "u ⏎")]),
      button(["Back ", html("kbd", {}, "←")], () => move(-1), { "aria-keyshortcuts": "ArrowLeft", disabled: at === 0 }),
      button(["Skip ", html("kbd", {}, "→")], () => move(1), { "aria-keyshortcuts": "ArrowRight", disabled: !questions[at + 1] }),
      button(html("bdi", {}, found.annotator), () => rename(""), { title: "Change the name" }));
    desk.load(() => question && askedConcepts(source, state, clustering, question), (drawConcepts) => {
      if (!question) return emptyView("You have answered every question. Thank you.", alone && " If you work alone, accept your answers above to make them the concepts’ labels.");
      const actions = { save: (...given) => give(question, ...given), undo, move };
      return [answerForm(aboutOf(question), question, { vocabulary, as_of: found.as_of }, actions).element, drawConcepts()];
    });
  }

  const remembered = questions.findIndex((question) => isSameQuestion(question, memory.open.get(state.layer)));
  open(remembered < 0 ? nextOpen(0) : remembered);
  const isNew = !memory.hasSeenGuidelines && !questions.some(({ answer }) => answer);
  return [guidelinesView(isNew), bar, undoing.problem, desk.element];
}
