// One question with its answer buttons and labels, for an annotator or for the consolidation.

const QUESTION_TEXT = { q1: "Is this concept meaningful?", q2: "Do these two form one meaningful group?" };
const ANSWER_TEXT = { yes: "Yes", no: "No", unsure: "Can’t judge" };
const COMPLETIONS = 8;

// The browser keeps the name. It tells answers apart, and proves nothing.
const annotatorName = {
  get: () => localStorage.getItem("lc-ray annotator") ?? "",
  set: (name) => localStorage.setItem("lc-ray annotator", name),
};

function guidelinesView() {
  const code = (text) => html("code", {}, text);
  return html("details", { class: "guidelines panel" },
    html("summary", {}, "Guidelines"),
    html("ul", {},
      html("li", {}, html("b", {}, "Yes"), " if most of the words share a meaning, a grammatical role or a spelling. A few strays don’t matter. Choose a word to read its sentences: what they share may lie in the context."),
      html("li", {}, html("b", {}, "No"), " if you understand the words and see nothing in common. ", html("b", {}, "Can’t judge"), " if you don’t understand them."),
      html("li", {}, "For two concepts, ask the same of all their words together, and name the wider group."),
      html("li", {}, "A label runs from general to specific, as in ", code("SEM:sport:ice_hockey"), ". Begin with ", code("SEM"), " for meaning, ",
        code("POS"), " for word class, ", code("LEX"), " for spelling or ", code("SYN"), " for position and role. Reuse a label where one fits, and give several where several do.")));
}

// Every label and every level above one, with those that begin with the text first.
function completions(vocabulary, text) {
  const paths = vocabulary.flatMap((label) => label.split(":").map((_, i, levels) => levels.slice(0, i + 1).join(":")));
  const typed = text.trim().toLowerCase();
  const place = (path) => path.toLowerCase().indexOf(typed);
  return [...new Set(["SEM", "POS", "LEX", "SYN", ...paths])]
    .filter((path) => place(path) >= 0)
    .sort((a, b) => (place(a) > 0) - (place(b) > 0) || a.split(":").length - b.split(":").length || a.localeCompare(b))
    .slice(0, COMPLETIONS);
}

// Enter calls onDone. labels() gives the chips and whatever is still typed.
function labelEditor(given, vocabulary, onDone) {
  let chosen = [...given], options = [], active = -1;
  const chips = html("span", { class: "tags" });
  const list = html("ul", { class: "completions", role: "listbox", id: "completions" });
  const input = html("input", {
    name: "label", role: "combobox", "aria-controls": "completions", "aria-label": "Label", "aria-autocomplete": "list",
    placeholder: "Label: Tab completes, ; adds another, Enter saves", autocomplete: "off", spellcheck: "false", maxlength: 2000,
    oninput() {
      const parts = input.value.split(";");
      if (parts.length > 1) input.value = parts.pop(), add(...parts);
      offer();
    },
    onkeydown(event) {
      if (event.isComposing) return;
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      const completion = options[Math.max(active, 0)];
      if (step && options.length) offer((Math.max(active, step < 0 ? 0 : -1) + step + options.length) % options.length);
      // Tab stays in a field with text, or the rest of a label would be taken for the keys that answer.
      else if (event.key === "Tab" && !event.shiftKey && (input.value || active >= 0)) completion && take(completion);
      else if (event.key === "Enter") active >= 0 ? take(completion) : onDone();
      else if (event.key === "Backspace" && !input.value && chosen.length) (chosen = chosen.slice(0, -1)), add();
      else if (event.key === "Escape") input.blur();
      else return;
      event.preventDefault();
    },
  });

  function add(...labels) {
    chosen = [...new Set([...chosen, ...labels.map((label) => label.trim()).filter(Boolean)])];
    fill(chips, chosen.map((label) => html("button", {
      type: "button", class: "label", "aria-label": `Remove ${label}`,
      onclick: () => ((chosen = chosen.filter((other) => other !== label)), add()),
    }, html("bdi", {}, label), " ×")));
  }

  function take(path) {
    const above = !vocabulary.includes(path) && (!path.includes(":") || vocabulary.some((label) => label.startsWith(`${path}:`)));
    input.value = above ? `${path}:` : path;
    input.focus();
    offer();
  }

  function offer(index = -1) {
    options = completions(vocabulary, input.value);
    active = index;
    fill(list, options.map((path, i) => html("li", {
      role: "option", id: `completion-${i}`, "aria-selected": String(i === active),
      onmousedown: (event) => (event.preventDefault(), take(path)),
    }, path)));
    build(input, { "aria-expanded": String(options.length > 0), "aria-activedescendant": active < 0 ? "" : `completion-${active}` }, []);
  }

  add();
  offer();
  return {
    element: html("div", { class: "editor" }, chips, input),
    list,
    input,
    add,
    labels: () => [...chosen, input.value.trim()].filter(Boolean),
  };
}

// save(answer, labels) resolves once the server has the answer on disk. Until then nothing moves on.
function answerForm(question, vocabulary, save) {
  const problem = html("p", { class: "note", role: "alert", hidden: true });
  const editor = labelEditor(question.labels, vocabulary, () => give("yes"));
  let saving = false;

  async function give(answer) {
    if (saving) return;
    if (answer === "yes" && !editor.labels().length) return editor.input.focus();
    saving = true;
    try {
      await save(answer, answer === "yes" ? editor.labels() : []);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      fill(problem, `Not saved. ${error.message}`);
      problem.hidden = false;
    } finally {
      saving = false;
    }
  }

  const buttons = Object.entries(ANSWER_TEXT).map(([answer, text]) =>
    keyButton(text, text[0].toLowerCase(), () => give(answer), { "aria-pressed": String(question.answer === answer) }));
  const element = html("div", { class: "answer panel" },
    html("h2", {}, html("span", { class: "eyebrow" }, question.question), " ", QUESTION_TEXT[question.question]),
    editor.element, html("div", { class: "buttons" }, buttons), editor.list, problem);
  return { element, add: editor.add };
}

// The page presses the visible button that has a key.
function keyButton(text, key, onclick, attributes = {}) {
  const shown = { ArrowLeft: "←", ArrowRight: "→" }[key] ?? key.toUpperCase();
  return html("button", { type: "button", "aria-keyshortcuts": key, onclick, ...attributes }, text, " ", html("kbd", {}, shown));
}

// The concept, or both siblings, with nothing that hints at an answer.
async function askedConcepts(source, state, clustering, { concept, sibling }) {
  const panels = await Promise.all([concept, sibling].filter((id) => id !== null).map(async (id) => {
    const place = { view: state.view, layer: state.layer, clustering, q: "", concept: id };
    const found = await ask("shown", place);
    return html("article", { class: "panel asked" },
      html("p", { class: "eyebrow" }, `Concept ${id}`), conceptSize(found.concept),
      wordsInContext(found.concept, found.sentences, place, source));
  }));
  return html("div", { class: "pair" }, panels);
}

function progressBar(done, total) {
  return html("span", { class: "progress" }, html("progress", { value: done, max: total }), ` ${number(done)} of ${number(total)}`);
}
