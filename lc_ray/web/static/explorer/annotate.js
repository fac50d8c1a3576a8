// An annotator's way through the sample.

function annotateView(source, run, go) {
  const view = loadedView(go, {
    keys: ["layer"],
    controls: (change) => [layerControl(run, change)],
    load: ({ layer }) => annotatorName.get() && ask("questions", { layer, annotator: annotatorName.get() }).catch((error) => {
      if (error.status === 400) annotatorName.set("");
      throw error;
    }),
    draw: (found, state) => (found ? annotationDesk(source, found, state, rename) : nameForm(rename)),
  });

  function rename(name) {
    annotatorName.set(name);
    view.reload();
  }

  return view;
}

function nameForm(rename) {
  const input = html("input", {
    name: "annotator", "aria-label": "Your name", placeholder: "Your name", required: true, maxlength: 100,
    oninput: () => input.setCustomValidity(input.value.trim().toLowerCase() === "consolidated" ? "That name is kept for the agreed answers." : ""),
  });
  queueMicrotask(() => input.focus());
  return html("form", { class: "welcome panel", onsubmit: (event) => (event.preventDefault(), rename(input.value.trim())) },
    html("h2", {}, "Annotate concepts"),
    html("p", { class: "muted" }, "Everyone gets the same sample, and nobody sees another’s answers here. Use the same name next time to go on where you stopped."),
    html("div", { class: "buttons" }, input, html("button", { class: "primary" }, "Start")));
}

function annotationDesk(source, { clustering, questions, vocabulary }, state, rename) {
  const annotator = annotatorName.get();
  const bar = html("div", { class: "desk-bar" }), desk = html("div", { class: "desk" });
  // What Undo puts back, last first. Answers from an earlier visit are taken back.
  const earlier = questions.filter(({ answer }) => answer).sort((a, b) => a.time - b.time).map((question) => [question, null, []]);
  let at = 0, turn = 0, status = "", changes = Promise.resolve();

  function nextOpen(from) {
    const open = questions.flatMap(({ answer }, i) => (answer ? [] : [i]));
    return open.find((i) => i >= from) ?? open[0] ?? questions.length;
  }

  async function store(question, answer, labels) {
    const { concept, question: which } = question;
    const saved = await send("answer", { layer: state.layer, clustering, concept, question: which, annotator, answer, labels });
    Object.assign(question, { answer: saved.answer, labels: saved.labels });
    vocabulary = saved.vocabulary;
  }

  // One change at a time, so that Undo pressed during a save undoes that save.
  function inTurn(change) {
    const done = changes.then(change);
    changes = done.catch(() => {});
    return done;
  }

  const save = (question, answer, labels) => inTurn(async () => {
    const before = [question, question.answer, question.labels];
    await store(question, answer, labels);
    earlier.push(before);
    status = `Saved: ${[ANSWER_TEXT[answer], ...question.labels].join(" · ")}`;
    await open(nextOpen(questions.indexOf(question) + 1));
  });

  const undo = () => inTurn(async () => {
    if (!earlier.length) return;
    await store(...earlier.at(-1));
    status = "Undone";
    await open(questions.indexOf(earlier.pop()[0]));
  });

  async function open(index) {
    const question = questions[(at = index)], mine = ++turn;
    fill(bar,
      progressBar(questions.filter(({ answer }) => answer).length, questions.length),
      html("span", { class: "saved muted", role: "status" }, status),
      keyButton("Undo", "u", undo),
      keyButton("Back", "ArrowLeft", () => open(at - 1), { disabled: at === 0 }),
      keyButton("Skip", "ArrowRight", () => open(at + 1), { disabled: at + 1 >= questions.length }),
      html("button", { type: "button", title: "Change the name", onclick: () => rename("") }, html("bdi", {}, annotator)));
    fill(desk); // so that a quick second key press can't answer what is no longer shown
    if (!question) return fill(desk, emptyView("You have answered every question. Thank you."));
    const concepts = await askedConcepts(source, state, clustering, question);
    if (mine === turn) fill(desk, answerForm(question, vocabulary, (...given) => save(question, ...given)).element, concepts);
  }

  open(nextOpen(0));
  return [bar, desk, guidelinesView()];
}
