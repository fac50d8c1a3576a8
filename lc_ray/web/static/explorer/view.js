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

// A field for text of any length, which may be pasted. Enter sends its form, unless lines are what it takes.
// Text that is typed but not yet sent stays, unless the state has moved to another.
function textField(name, label, placeholder, { takesLines = false } = {}) {
  const element = html("textarea", {
    name, rows: 1, placeholder, "aria-label": label, autocomplete: "off", spellcheck: "false", dir: "auto",
    onkeydown(event) {
      const isNewLine = event.shiftKey || (takesLines && !event.ctrlKey && !event.metaKey);
      if (event.key === "Escape") element.blur();
      if (event.key !== "Enter" || event.isComposing || isNewLine) return;
      event.preventDefault();
      element.form.requestSubmit();
    },
  });
  let lastSent = null;

  function show(state) {
    if (state[name] !== lastSent) element.value = state[name];
    lastSent = state[name];
  }

  return { element, show };
}

// A control that sends some fields together. Each field has an element with a name, and show(state).
function formControl(fields, action, change) {
  function onsubmit(event) {
    event.preventDefault();
    change(Object.fromEntries(fields.map(({ element }) => [element.name, element.value])));
  }

  return {
    element: html("form", { class: "wide", onsubmit }, fields.map(({ element }) => element), html("button", { class: "primary" }, action)),
    show: (state) => fields.forEach((field) => field.show(state)),
  };
}

function switchControl(name, label, change) {
  const input = html("input", { type: "checkbox", name, onchange: () => change({ [name]: input.checked ? "1" : "" }) });
  return { element: html("label", { class: "switch" }, input, label), show: (state) => (input.checked = Boolean(state[name])) };
}

// What a view shows before it has been asked anything. Each example is [text, address].
function invitationView(text, examples = []) {
  return html("div", { class: "invitation" },
    html("p", { class: "muted" }, text),
    examples.length > 0 && [
      html("h2", {}, "Try one"),
      html("ul", {}, examples.map(([example, href]) => html("li", {}, html("a", { href, dir: "auto" }, example)))),
    ]);
}

// The one sentence that answers what a view was asked.
function answerView(...children) {
  return html("p", { class: "lead" }, children);
}

function partView(title, ...children) {
  return html("section", { class: "part" }, html("h2", {}, title), children);
}

// Each entry is [the class of its swatch, its text].
function keyView(entries) {
  return html("ul", { class: "key" }, entries.filter(Boolean).map(([swatch, text]) => html("li", {}, html("i", { class: swatch }), text)));
}

// A bar for each [name, share].
function shareBars(shares) {
  return html("ul", { class: "share-bars" }, shares.map(([name, share]) =>
    html("li", {}, html("bdi", { title: name }, name), " ", html("span", {}, html("i", { "--share": share })), html("b", {}, probabilityText(share)))));
}

// Rounding never makes a thing look certain or impossible.
function probabilityText(share) {
  if (share > 0.99 && share < 1) return share > 0.999 ? "over 99.9%" : `${(share * 100).toFixed(1)}%`;
  return share > 0 && share < 0.01 ? "under 1%" : percent(share);
}

function tableOf(headings, rows) {
  return html("div", { class: "panel scroll" }, html("table", { class: "results" },
    html("thead", {}, html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading)))),
    html("tbody", {}, rows.map((cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell)))))));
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
