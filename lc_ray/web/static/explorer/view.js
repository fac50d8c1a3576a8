// What the explorer's views are built from. To add one, write it with loadedView and list it in explorer.js.

const TOAST_MS = 8000;

// A view with a row of controls, whose body is drawn from one answer of the server.
//
//   keys               the parts of the state that the answer depends on
//   controls(change)   lists the controls
//   load(state)        asks for the answer, with ask or compute
//   draw(answer, state)  returns the body
//   sequence(answer)   optionally lists the concepts that the arrows of a concept's page go through
function loadedView(go, { keys, controls, load, draw, sequence = null }) {
  let state = null;
  let loading = null;
  let concepts = [];
  const own = controls((changes, options) => go({ ...state, concept: null, node: null, ...changes }, options));
  const body = region(html("div", { class: "body" }));
  const element = html("section", {}, html("div", { class: "controls" }, own.map((control) => control.element)), body.element);

  function reload() {
    const asked = state;
    concepts = [];
    loading = body.load(() => load(asked), (answer) => {
      concepts = (answer && sequence?.(answer)) || [];
      return withNotes(present([draw(answer, asked)]), answer?.notes ?? []);
    });
    return loading;
  }

  function show(next, afresh) {
    const isSame = !afresh && keys.every((name) => state[name] === next[name]);
    state = next;
    if (isSame && !body.hasFailed()) return loading;
    for (const control of own) control.show(state);
    return reload();
  }

  return {
    element,
    show,
    reload,
    search: element.querySelector("input[type=search], textarea"),
    sequence: sequence && (() => loading.then(() => concepts)),
  };
}

// Notes go beneath the sentence that gives the answer, or else at the top.
function withNotes(parts, notes) {
  const place = parts[0]?.matches(".lead") ? 1 : 0;
  return parts.toSpliced(place, 0, notes.map((note) => noteView(note)));
}

// Shows a message for a while, over whatever is open.
function toast(text) {
  for (const earlier of document.querySelectorAll(".toast")) earlier.remove();
  const note = html("p", { class: "note toast", role: "alert" }, withCode(text));
  (document.querySelector("dialog[open]") ?? document.body).append(note);
  setTimeout(() => note.remove(), TOAST_MS);
}

// Makes an element the place from which changes are saved, one at a time, with the reason if one fails.
// attempt(work) awaits work(), and resolves to whether that succeeded. The element is busy meanwhile.
function savingPlace(element) {
  const problem = html("p", { class: "note", role: "alert", hidden: true });

  function complain(text) {
    // The reader may have gone to another view meanwhile, and must still be told.
    if (!element.isConnected) return toast(text);
    fill(problem, withCode(text));
    problem.hidden = false;
  }

  async function attempt(work) {
    if (element.hasAttribute("aria-busy")) return false;
    element.setAttribute("aria-busy", "true");
    problem.hidden = true;
    try {
      await work();
      return true;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      complain(error.isPassing ? `Not saved, as far as this page can tell. ${error.message} It is safe to try again.` : `Not saved. ${error.message}`);
      return false;
    } finally {
      element.removeAttribute("aria-busy");
    }
  }

  return { problem, attempt, complain };
}

// The second click of a double click would land on whatever the first one brought up.
function onSingleClick(action) {
  return (event) => event.detail < 2 && action();
}

// The button that takes back the change that the server offers. It says which one that is.
function undoButton(offer, undo) {
  return button(["Undo", offer && html("bdi", { class: "muted" }, ` ${offer.text}`)], onSingleClick(undo), {
    class: "undo", title: offer && `Undo: ${offer.text}`, disabled: !offer,
  });
}

// Takes a change back, and resolves to a line that says so.
async function takeBack(offer) {
  const { restored, kept, notes } = await save("undo", { undoes: offer.change });
  return [`${kept && !restored ? "Not undone" : "Undone"}: ${offer.text}.`, ...notes].join(" ");
}
