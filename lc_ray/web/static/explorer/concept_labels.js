// A concept's labels on its own page, where its consolidated ones can be changed.

// `found` is the source's answer for the concept. onChanged() is called after each change.
function conceptLabels(found, state, onChanged) {
  const body = region(html("div", { class: "own-labels" }));
  const element = html("div", {}, body.element);
  const saving = savingPlace(element);

  function listView({ concept, agreed }, offer = null) {
    const edit = () => body.load(() => ask("vocabulary"), ({ vocabulary }) => formView({ concept, agreed }, vocabulary));
    const undo = () => saving.attempt(async () => {
      toast(await takeBack(offer));
      showChanged(null);
    });
    return html("p", { class: "tags labels" },
      concept.labels.map(labelChip),
      agreed.answer && agreed.answer !== "yes" && html("span", { class: "muted" }, `Consolidated: ${ANSWER_TEXT[agreed.answer]}`),
      button(agreed.labels.length ? "Edit the labels" : "Add a label", edit, { class: "quiet" }),
      offer && button("Undo", onSingleClick(undo), { class: "quiet" }));
  }

  function formView({ concept, agreed }, vocabulary) {
    const draft = { chosen: agreed.labels, text: "" };
    const editor = labelEditor(draft, vocabulary, submit);

    // Saving no label takes a consolidated yes back. As at the annotator's desk, n and c are answers and no labels.
    function submit() {
      const meant = shorthandOf(draft.text);
      const clash = clashOf(meant, draft, agreed.labels);
      if (clash) return saving.complain(clash);
      const isDeclined = meant === "no" || meant === "unsure";
      const typed = meant ? draft.chosen : editor.labels();
      const labels = isDeclined ? [] : typed;
      if (meant && !(meant in ANSWER_TEXT)) return cancel();
      if (!labels.length && !isDeclined && agreed.answer !== "yes") return cancel();
      const otherwise = labels.length ? "yes" : null;
      saving.attempt(async () => {
        const saved = await save("answer", {
          layer: state.layer, clustering: agreed.clustering, concept: state.concept, question: "q1", annotator: "consolidated",
          answer: isDeclined ? meant : otherwise, labels, seen: agreed.time === null ? [] : [agreed.time], settles: false,
          as_of: agreed.as_of,
        }).catch((error) => {
          if (error.status === 409) showChanged(null);
          throw error;
        });
        showChanged(saved.undo);
      });
    }

    function cancel() {
      fill(body.element, listView({ concept, agreed }));
    }

    queueMicrotask(() => editor.input.focus());
    return html("div", { class: "answer" },
      editor.element,
      html("div", { class: "buttons" }, button("Save", onSingleClick(submit), { class: "primary" }), button("Cancel", cancel)),
      editor.list,
      html("small", { class: "muted" }, "These are the concept’s consolidated labels. One that it shares with its sibling is changed under Consolidate."));
  }

  function showChanged(offer) {
    body.load(() => serverSource.concept({ ...state, q: "" }), (changed) => listView(changed, offer));
    onChanged();
  }

  fill(body.element, listView(found));
  return [element, saving.problem];
}
