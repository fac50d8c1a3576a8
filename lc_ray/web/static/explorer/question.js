// One question with its answer buttons and labels, for an annotator or for the consolidation.
//
// No letter answers by itself, since any letter may begin a label. Everything is typed into one field, and only Enter
// acts: on a label it answers yes, and on one of the shorthands below it does what that stands for.

const QUESTION_TEXT = { q1: "Is this concept meaningful?", q2: "Do these two form one meaningful group?" };
const ANSWER_TEXT = { yes: "Yes", no: "No", unsure: "Can’t judge" };
const ANSWER_KEYS = { yes: "label ⏎", no: "n ⏎", unsure: "c ⏎" };
// The server adds the words that stand for each answer, such as n and can't judge, which it refuses as labels.
const SHORTHANDS = new Map([["u", "undo"], ["undo", "undo"], ["skip", "skip"]]);
// Keys that follow an ignored key this quickly belong to the same word.
const SAME_WORD_MS = 700;

// What was typed for each question and not saved, so that looking elsewhere doesn't lose it.
const drafts = new Map();

// Tells what some typed text stands for, if it is no label. lc_ray/labels/answers.py reads it in the same way.
function shorthandOf(text) {
  return SHORTHANDS.get(text.toLowerCase().replaceAll("’", "'").replace(/[_\s]+/g, " ").trim().replace(/[.!]+$/, ""));
}

// Says why a typed no can't be taken as it stands, or returns false. It would drop the labels that were just typed.
function clashOf(meant, draft, saved) {
  const typed = draft.chosen.filter((label) => !saved.includes(label));
  return (meant === "no" || meant === "unsure") && typed.length > 0 &&
    `Not saved. “${draft.text.trim()}” means ${ANSWER_TEXT[meant]}, and only a yes takes labels. Take out that, or ${typed.join("; ")}.`;
}

function guidelinesView(isOpen) {
  const code = (text) => html("code", {}, text);
  return html("details", { class: "guidelines panel", open: isOpen },
    html("summary", {}, "Guidelines"),
    html("ul", {},
      html("li", {}, "A concept is a cluster of words in context. For each one, type a label and press Enter if it is meaningful. Otherwise type ",
        code("n"), " for no, or ", code("c"), " if you can’t judge."),
      html("li", {}, html("b", {}, "Yes"), " if most of the words share a meaning, a grammatical role or a spelling. A few strays don’t matter. Choose a word to read its sentences: what they share may lie in the context."),
      html("li", {}, html("b", {}, "No"), " if you understand the words and see nothing in common. ", html("b", {}, "Can’t judge"), " if you don’t understand them."),
      html("li", {}, "For two concepts, ask the same of all their words together, and name the wider group."),
      html("li", {}, "A label runs from general to specific, as in ", code("SEM:sport:ice_hockey"), ". Begin with ", code("SEM"), " for meaning, ",
        code("POS"), " for word class, ", code("LEX"), " for spelling or ", code("SYN"), " for position and role. Reuse a label where one fits, and give several where several do.")));
}

// `about` says whose answer to what this is. `vocabulary` is the labels that were in use at the server's time `as_of`.
// A draft keeps that time, so that the server can respell whatever is renamed before it is saved. The actions are:
//   save(answer, labels, as_of)  resolves once the server has the answer on disk. Until then nothing moves on
//   undo(), and move(step) for the arrows
function answerForm(about, question, { vocabulary, as_of }, actions) {
  const draftKey = JSON.stringify(about);
  const draft = drafts.get(draftKey) ?? { chosen: question.labels, text: "", as_of };
  const element = html("div", { class: "answer panel" });
  const saving = savingPlace(element);
  const shorthand = () => shorthandOf(draft.text);
  const buttons = new Map(Object.entries(ANSWER_TEXT).map(([answer, text]) => [
    answer,
    button([text, " ", html("kbd", {}, ANSWER_KEYS[answer])], onSingleClick(() => give(answer)), {
      "aria-pressed": String(question.answer === answer),
    }),
  ]));
  const editor = labelEditor(draft, vocabulary, onEnter, onChange);

  // Marks the button that Enter would press.
  function onChange() {
    const isEdited = draft.text !== "" || String(draft.chosen) !== String(question.labels);
    if (isEdited) drafts.set(draftKey, draft);
    else drafts.delete(draftKey);
    const armed = shorthand() ?? (draft.text.trim() || draft.chosen.length ? "yes" : null);
    for (const [answer, own] of buttons) own.classList.toggle("armed", answer === armed);
  }

  function clearShorthand() {
    if (!shorthand()) return;
    editor.input.value = "";
    editor.input.dispatchEvent(new Event("input"));
  }

  function onEnter() {
    const meant = shorthand() ?? "yes";
    const clash = clashOf(meant, draft, question.labels);
    if (clash) return saving.complain(clash);
    if (meant in ANSWER_TEXT) return give(meant);
    clearShorthand();
    if (meant === "undo") actions.undo();
    else actions.move(1);
  }

  async function give(answer) {
    // Pressing Yes over a typed "n" must not make a label of it.
    if (answer === "yes") clearShorthand();
    if (answer === "yes" && !editor.labels().length) {
      editor.input.focus();
      return saving.complain("A yes needs a label. Type one, and press Enter.");
    }
    const isSaved = await saving.attempt(async () => {
      drafts.delete(draftKey);
      await actions.save(answer, answer === "yes" ? editor.labels() : [], draft.as_of).catch((error) => {
        onChange();
        throw error;
      });
    });
    if (!isSaved) editor.input.focus();
  }

  function onKey(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step && !editor.input.value && !event.altKey && !element.hasAttribute("aria-busy")) actions.move(step);
  }

  editor.input.addEventListener("keydown", onKey);
  fill(element,
    html("h2", {}, html("span", { class: "eyebrow" }, question.question === "q1" ? "Question 1" : "Question 2"), " ", QUESTION_TEXT[question.question]),
    editor.element, html("div", { class: "buttons" }, [...buttons.values()]), editor.list, saving.problem);
  // The field takes the keys once it is on the page, unless the reader is typing elsewhere or would get a keyboard.
  queueMicrotask(() => {
    const isTypingElsewhere = document.activeElement.matches("input[type=search]");
    if (!isTypingElsewhere && matchMedia("(hover: hover)").matches) editor.input.focus({ preventScroll: true });
  });
  return { element, add: editor.add };
}

// Keys that are typed while one question gives way to the next were not meant for the next. They are ignored, to
// the end of their word, and the reader is told.
function ignoreTypingAhead(stage) {
  let lastIgnored = -Infinity;
  addEventListener("keydown", (event) => {
    const isText = (event.key.length === 1 || event.key === "Enter") && !event.ctrlKey && !event.metaKey;
    if (!isText || event.target.matches("input[type=search]") || !stage.querySelector(".desk")) return;
    const isWaiting = stage.querySelector(":is(.body, .desk, .desk-bar, .answer)[aria-busy]") !== null;
    if (!isWaiting && event.timeStamp - lastIgnored > SAME_WORD_MS) return;
    lastIgnored = event.key === "Enter" ? -Infinity : event.timeStamp;
    event.preventDefault();
    event.stopPropagation();
    if (event.key !== "Enter") toast("What you typed came before the next question was shown, so it was ignored.");
  }, { capture: true });
}

// The concept, or both siblings, with nothing that hints at an answer. Resolves to a function that draws them.
async function askedConcepts(source, state, clustering, { concept, sibling }) {
  const places = [concept, sibling].filter((id) => id !== null)
    .map((id) => ({ view: state.view, layer: state.layer, clustering, concept: id }));
  const shown = await Promise.all(places.map((place) => ask("shown", place)));
  return () => html("div", { class: "pair" }, places.map((place, i) => html("article", { class: "panel asked" },
    html("p", { class: "eyebrow" }, `Concept ${place.concept}`), conceptSize(shown[i].concept),
    wordsInContext(shown[i].concept, shown[i].sentences, place, source))));
}

// Two siblings share one question, whichever of them it names first.
function isSameQuestion(a, b) {
  const lowest = ({ concept, sibling }) => Math.min(concept, sibling ?? concept);
  return Boolean(a && b) && a.question === b.question && lowest(a) === lowest(b);
}

function savedText(answer, labels) {
  return `Saved: ${[ANSWER_TEXT[answer], ...labels].join(" · ")}`;
}

// The button by which someone who works alone makes their own answers the consolidated ones. `alone` is from the server.
// attempt is that of a savingPlace, and onAccepted(status) gets a line that says what was done.
function acceptOwnButton(alone, about, attempt, onAccepted) {
  const accept = () => attempt(async () => {
    const { accepted } = await save("alone", { ...about, until: alone.until });
    onAccepted(accepted ? `Accepted ${plural(accepted, "answer")}` : "Nothing was accepted, since the answers have changed meanwhile");
  });
  return alone && button(`I work alone: accept my ${plural(alone.count, "answer")}`, onSingleClick(accept), {
    class: "accept-own", title: "You are the only annotator of this layer. Once accepted, your labels show on the concepts and go into exports.",
  });
}

function progressBar(done, total) {
  return html("span", { class: "progress" }, html("progress", { value: done, max: total }), ` ${number(done)} of ${number(total)}`);
}
