// The two ways in which a view shows what a source answers. Answers may come late, out of order or never, so no view
// handles that itself: it fills a region, or appends to a list with showMore.

const PATIENCE_MS = 8000;

// A request that failed or was refused. Its message is for the reader. Without an answer, it has no status.
class Refusal extends Error {
  constructor(message, status = null) {
    super(message);
    this.status = status;
  }

  // Whether the same request might succeed later. Status 500 is a fault in lc-ray, which would only come again.
  get isPassing() {
    return this.status === null || this.status > 500;
  }
}

// Shows why a request failed, with a button only where that can help.
// The explorer presses every button of the class "retry" when the server is back.
function failureView(error, retry) {
  if (!(error instanceof Refusal)) throw error;
  return html("p", { class: "note failure", role: "alert" }, withCode(error.message), " ",
    error.status === 409 && button("Reload", () => location.reload()),
    error.isPassing && button("Try again", retry, { class: "retry" }));
}

// Makes an element show the answer to the last thing that was asked, and never an earlier one's.
//
// load(ask, draw) calls ask(), and then fills the element with draw(answer). Meanwhile the old content is dimmed and
// can't be used. A failure replaces it by a message. load resolves to whether its answer was drawn.
function region(element) {
  let turn = 0;

  function show(content, isBusy) {
    element.inert = false;
    if (!isBusy) element.removeAttribute("aria-busy");
    fill(element, content);
  }

  // Asks, and after a long wait lets the reader ask again. The first of the answers to come then counts. A failure
  // counts only if no other answer is on its way.
  function firstAnswer(ask, isWanted) {
    let timer = null;
    let unanswered = 0;
    const answer = new Promise((resolve, reject) => {
      const stillWaiting = () => html("p", { class: "note" },
        "Still working. The answer will appear here. If the connection may have dropped: ", button("Ask again", send));

      async function send() {
        element.inert = true;
        timer = setTimeout(() => isWanted() && show(stillWaiting(), true), PATIENCE_MS);
        unanswered += 1;
        try {
          resolve(await ask());
        } catch (error) {
          unanswered -= 1;
          if (!unanswered || !error.isPassing) reject(error);
        }
      }

      send();
    });
    return answer.finally(() => clearTimeout(timer));
  }

  async function load(ask, draw) {
    const mine = ++turn;
    element.setAttribute("aria-busy", "true");
    try {
      const answer = await firstAnswer(ask, () => mine === turn);
      if (mine === turn) show(draw(answer), false);
      return mine === turn;
    } catch (error) {
      const failure = failureView(error, () => load(ask, draw));
      if (mine === turn) show(failure, false);
      return false;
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
