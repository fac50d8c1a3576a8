// The two ways in which a view shows what a source answers. Answers may come late, out of order or never, so no view
// handles that itself: it fills a region, or appends to a list with showMore.

const PATIENCE_MS = 8000;

// A request that failed or was refused. Its message is for the reader. Without an answer, it has no status.
class Refusal extends Error {
  constructor(message, status = null) {
    super(message);
    this.status = status;
  }

  // Whether the same request might succeed later.
  get isPassing() {
    return this.status === null || this.status >= 500;
  }
}

// Shows why a request failed. The explorer presses every button of the class "retry" when the server is back.
function failureView(error, retry) {
  if (!(error instanceof Refusal)) throw error;
  return html("p", { class: "note failure", role: "alert" }, withCode(error.message), " ",
    error.status === 409
      ? button("Reload", () => location.reload())
      : button("Try again", retry, { class: error.isPassing ? "retry" : null }));
}

// Makes an element show the answer to the last thing that was asked, and never an earlier one's.
//
// load(ask, draw) calls ask(), and then fills the element with draw(answer). Meanwhile the old content is dimmed and
// can't be used. A failure replaces it by a message and a button. load resolves to whether its answer was drawn.
function region(element) {
  let turn = 0;

  function show(content, isBusy) {
    element.inert = false;
    if (!isBusy) element.removeAttribute("aria-busy");
    fill(element, content);
  }

  async function load(ask, draw) {
    const mine = ++turn;
    const again = () => load(ask, draw);
    const stillWaiting = () => html("p", { class: "note" }, "This is taking a while. ", button("Ask again", again));
    const timer = setTimeout(() => mine === turn && show(stillWaiting(), true), PATIENCE_MS);
    element.setAttribute("aria-busy", "true");
    element.inert = true;
    try {
      const answer = await ask();
      if (mine === turn) show(draw(answer), false);
      return mine === turn;
    } catch (error) {
      const failure = failureView(error, again);
      if (mine === turn) show(failure, false);
      return false;
    } finally {
      clearTimeout(timer);
    }
  }

  // Empties the element, and drops any answer that is on its way.
  function clear() {
    turn += 1;
    show(null, false);
  }

  return { element, load, clear, hasFailed: () => element.querySelector(":scope > .failure") !== null };
}

// Makes the button that lengthens a list. It asks for one page at a time, however often it is pressed.
//
// askFrom(offset) resolves to {total, items}, and append(items) shows them. Each list has a button of its own, so a
// late page can only reach the list that asked for it.
function showMore({ text, className, shown, total, askFrom, append }) {
  const more = button(text, load, { class: className });
  const problem = html("div");
  const element = html("div", { hidden: shown >= total }, problem, more);
  let isLoading = false;

  async function load() {
    if (isLoading) return;
    isLoading = true;
    more.setAttribute("aria-disabled", "true");
    fill(problem);
    try {
      const page = await askFrom(shown);
      shown += page.items.length;
      element.hidden = shown >= page.total;
      append(page.items);
    } catch (error) {
      fill(problem, failureView(error, load));
    } finally {
      isLoading = false;
      more.removeAttribute("aria-disabled");
    }
  }

  return element;
}
