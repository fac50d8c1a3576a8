// The source that asks the server. Beyond the report's fields:
//
//   run: served, layers: [{mostK?}]
//   concept: labels: [{label, model?, score?, prompt?}]; a branch of the tree has node and k in place of concept
//   concept(state): origin?, nearest?: [concept], tree?: {sibling, parent, parts: [concept]}

class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Refusal("The server doesn’t answer. Is lc-ray serve still running?");
  });
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Refusal(body.error ?? `The server failed (${response.status}).`, response.status);
  return body;
}

function ask(path, { text, ...given } = {}) {
  return request(`${path}?${new URLSearchParams(Object.entries(given).filter(([, value]) => value != null))}`);
}

function send(path, body) {
  return request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
}

const serverSource = {
  run: () => ask("run"),
  concepts: (state, offset, limit) => ask("concepts", { ...state, offset, limit }),
  concept: (state) => ask("concept", { ...state, word: null }).catch((error) => {
    if (error.status !== 404) throw error;
    return null;
  }),
  sentences: (state) => ask("sentences", state),
};

// A view with a row of controls, whose body is drawn from one answer of the server whenever `keys` of the state change.
// controls(change) lists the controls, load(state) asks, and draw(answer, state) returns the body.
function loadedView(go, { keys, controls, load, draw }) {
  let state = null;
  const own = controls((changes, options) => go({ ...state, concept: null, node: null, ...changes }, options));
  const body = html("div", { class: "body" });
  const element = html("section", {}, html("div", { class: "controls" }, own.map((control) => control.element)), body);

  async function show(next, afresh) {
    if (!afresh && keys.every((name) => state[name] === next[name])) return;
    state = next;
    for (const control of own) control.show(state);
    body.setAttribute("aria-busy", "true");
    try {
      const answer = await load(next);
      if (next === state) fill(body, draw(answer, next));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (next === state) fill(body, html("p", { class: "note", role: "alert" }, error.message));
    } finally {
      if (next === state) body.removeAttribute("aria-busy");
    }
  }

  return { element, show, search: element.querySelector("input[type=search]"), reload: () => show({ ...state }, true) };
}

function emptyView(...children) {
  return html("p", { class: "empty muted" }, children);
}
