// Everyone's answers side by side, and the agreed one.

const VERDICTS = { disputed: "Disputed", single: "One answer", unanimous: "Unanimous", settled: "Consolidated" };

function consolidateView(source, run, go) {
  const chosen = { shownTo: null, verdict: "disputed", status: "", earlier: [] };
  const view = loadedView(go, {
    keys: ["layer"],
    controls: (change) => [layerControl(run, change)],
    load: ({ layer }) => ask("consolidation", { layer, annotator: chosen.shownTo === annotatorName.get() ? "" : annotatorName.get() || "?" }),
    draw: (found, state) => consolidationDesk(source, found, state, chosen, view.reload),
  });
  return view;
}

function consolidationDesk(source, found, state, chosen, reload) {
  const { clustering, questions, vocabulary, hidden } = found;
  if (!found.progress.length) return emptyView("Nobody has annotated this layer yet.");
  const having = (verdict) => questions.filter((question) => question.verdict === verdict);
  const desk = html("div", { class: "desk" });
  const choose = (changes) => () => (Object.assign(chosen, { status: "" }, changes), reload());
  const rows = having(chosen.verdict).map((question) =>
    html("button", { type: "button", class: "row", onclick: () => open(question) },
      html("span", { class: "id" }, `${question.question.toUpperCase()} #${question.concept}`), " ", html("bdi", {}, question.name)));
  let turn = 0;

  async function save({ concept, question, ...before }, answer, labels) {
    const about = { layer: state.layer, clustering, concept, question, annotator: "consolidated" };
    await send("answer", { ...about, answer, labels });
    chosen.earlier.push({ ...about, answer: before.answer, labels: before.labels });
    await choose({ status: answer ? `Saved: ${[ANSWER_TEXT[answer], ...labels].join(" · ")}` : "Taken back" })();
  }

  async function undo({ currentTarget: button }) {
    button.disabled = true;
    const { layer, concept } = chosen.earlier.at(-1);
    await send("answer", chosen.earlier.at(-1)).catch((error) => {
      button.disabled = false;
      throw error;
    });
    chosen.earlier.pop();
    await choose({ status: `Undone: concept ${concept} of layer ${layer}` })();
  }

  async function accept() {
    const until = Math.max(...questions.flatMap(({ answers }) => answers.map(({ time }) => time)));
    const { accepted } = await send("unanimous", { layer: state.layer, clustering, until });
    await choose({ status: `Saved ${plural(accepted, "answer")}` })();
  }

  async function open(question) {
    const mine = ++turn, concepts = await askedConcepts(source, state, clustering, question);
    if (mine !== turn) return;
    rows.forEach((row, i) => row.setAttribute("aria-current", String(having(chosen.verdict)[i] === question)));
    const form = answerForm(question, vocabulary, (...given) => save(question, ...given));
    fill(desk, form.element,
      html("table", { class: "panel given" }, question.answers.map(({ annotator, answer, labels }) => html("tr", {},
        html("th", { scope: "row" }, html("bdi", {}, annotator)),
        html("td", { class: answer }, ANSWER_TEXT[answer]),
        html("td", {}, html("span", { class: "tags" }, labels.map((label) =>
          html("button", { type: "button", class: "label", title: "Use this label", onclick: () => form.add(label) }, html("bdi", {}, label)))))))),
      question.answer && html("p", {}, html("button", { type: "button", onclick: () => save(question, null, []) }, "Take the consolidated answer back")),
      concepts);
  }

  if (rows.length) open(having(chosen.verdict)[0]);
  const unanimous = having("unanimous").length;
  return [
    html("div", { class: "team" }, found.progress.map(([name, done]) =>
      html("span", {}, html("bdi", {}, name), " ", progressBar(done, Math.max(done, found.asked))))),
    hidden > 0 && html("p", { class: "note" }, `The answers to ${plural(hidden, "question")} are hidden until you have finished your own. `,
      html("button", { type: "button", class: "quiet", onclick: choose({ shownTo: annotatorName.get() }) }, "I am not annotating: show them")),
    html("div", { class: "desk-bar" },
      Object.entries(VERDICTS).map(([verdict, text]) =>
        html("button", { type: "button", "aria-pressed": String(verdict === chosen.verdict), onclick: choose({ verdict }) },
          `${text} (${number(having(verdict).length)})`)),
      html("span", { class: "saved muted", role: "status" }, chosen.status),
      keyButton("Undo", "u", undo, { disabled: !chosen.earlier.length }),
      unanimous > 0 && !hidden && html("button", { type: "button", class: "primary", onclick: accept }, `Accept ${number(unanimous)} unanimous`)),
    rows.length ? html("div", { class: "split" }, html("div", { class: "panel rows" }, rows), desk) : emptyView("None here."),
  ];
}
