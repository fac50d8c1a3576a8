// The field in which labels are typed, with their completions.

const COMPLETIONS = 8;

// A label and every level above it: SEM, SEM:time and SEM:time:day.
function pathsOf(label) {
  return label.split(":").map((_, i, levels) => levels.slice(0, i + 1).join(":"));
}

// Every label and every level above one, with those that begin with the text first.
function completions(vocabulary, text) {
  const paths = vocabulary.flatMap(pathsOf);
  const typed = text.trim().toLowerCase();
  const place = (path) => path.toLowerCase().indexOf(typed);
  return [...new Set(["SEM", "POS", "LEX", "SYN", ...paths])]
    .filter((path) => place(path) >= 0)
    .sort((a, b) => (place(a) > 0) - (place(b) > 0) || a.split(":").length - b.split(":").length || a.localeCompare(b))
    .slice(0, COMPLETIONS);
}

// `draft` is {chosen: [label], text}. The editor keeps it up to date, so that it can outlive the editor.
// Enter calls onDone, and any change onChange. labels() gives the chips and whatever is still typed.
function labelEditor(draft, vocabulary, onDone, onChange = () => {}) {
  let options = [];
  let active = -1;
  const listId = `completions-${randomId()}`;
  const chips = html("span", { class: "tags" });
  const list = html("ul", { class: "completions", role: "listbox", id: listId });
  const input = html("input", {
    name: "label", role: "combobox", "aria-controls": listId, "aria-label": "Label", "aria-autocomplete": "list",
    placeholder: "Label: Tab completes, ; adds another, Enter saves", value: draft.text,
    autocomplete: "off", autocapitalize: "off", spellcheck: "false", oninput: onInput, onkeydown: onKey,
  });

  function onInput() {
    const parts = input.value.split(";");
    if (parts.length > 1) {
      input.value = parts.pop();
      add(...parts);
    }
    offer();
  }

  function onKey(event) {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const completion = options[Math.max(active, 0)];
    if (step && options.length) {
      const from = active < 0 && step < 0 ? 0 : active;
      offer((from + step + options.length) % options.length);
    } else if (event.key === "Tab" && !event.shiftKey && completion && (input.value || active >= 0)) {
      take(completion);
    } else if (event.key === "Enter" && active >= 0) {
      take(completion);
    } else if (event.key === "Enter") {
      // A key that is held down would answer one question after another.
      if (!event.repeat) onDone();
    } else if (event.key === "Backspace" && !input.value && draft.chosen.length) {
      if (!event.repeat) remove(draft.chosen.at(-1));
    } else if (event.key === "Escape") {
      input.blur();
    } else {
      return;
    }
    event.preventDefault();
  }

  function add(...labels) {
    draft.chosen = [...new Set([...draft.chosen, ...labels.map((label) => label.trim()).filter(Boolean)])];
    fill(chips, draft.chosen.map((label) =>
      button([html("bdi", {}, label), " ×"], () => remove(label), { class: "label", "aria-label": `Remove ${label}` })));
    onChange();
  }

  function remove(label) {
    draft.chosen = draft.chosen.filter((other) => other !== label);
    add();
    input.focus();
  }

  function take(path) {
    const hasMoreBelow = !path.includes(":") || vocabulary.some((label) => label.startsWith(`${path}:`));
    input.value = hasMoreBelow && !vocabulary.includes(path) ? `${path}:` : path;
    input.focus();
    offer();
  }

  function offer(index = -1) {
    draft.text = input.value;
    options = completions(vocabulary, input.value);
    active = index;
    fill(list, options.map((path, i) => html("li", {
      role: "option", id: `${listId}-${i}`, "aria-selected": String(i === active),
      onmousedown(event) {
        event.preventDefault();
        take(path);
      },
    }, path)));
    build(input, { "aria-expanded": String(options.length > 0), "aria-activedescendant": active < 0 ? "" : `${listId}-${active}` }, []);
    onChange();
  }

  input.setSelectionRange(draft.text.length, draft.text.length);
  add();
  offer();
  return {
    element: html("div", { class: "editor" }, chips, input),
    list,
    input,
    add,
    labels: () => [...draft.chosen, input.value.trim()].filter(Boolean),
  };
}
