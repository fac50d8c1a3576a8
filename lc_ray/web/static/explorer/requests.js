// Every request to the server goes through this file: ask reads, compute posts without changing anything, and save
// changes the labels. Each rejects with a Refusal. A view shows the outcome with region or showMore, from loading.js.

// A request that got no answer is tried again after each of these waits.
const RETRY_WAITS_MS = [200, 600];
// Reading may rightly take minutes. A save that takes this long is given up, and can be repeated safely.
const SAVE_TIMEOUT_MS = 15000;
const HEARTBEAT_MS = 10000;

const connection = {
  // The state of the run that this page was opened on. The server refuses to mix another into the page.
  edition: null,
  onRunChanged: () => {},
  savesUnderWay: 0,
  // The last save that may or may not have reached the server, as {request, change}.
  unconfirmed: null,
};

async function requestOnce(path, body, timeout) {
  const headers = connection.edition ? { "Lc-Ray-Edition": connection.edition } : {};
  const posting = body && { method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } };
  let response;
  let text;
  try {
    response = await fetch(`api/${path}`, { headers, signal: timeout && AbortSignal.timeout(timeout), ...posting });
    text = await response.text();
  } catch {
    throw new Refusal("The server doesn’t answer. Is `lc-ray serve` still running, and any tunnel to it?");
  }
  let answer;
  try {
    answer = JSON.parse(text);
  } catch {
    throw new Refusal(`The server’s answer can’t be read (status ${response.status}).`, response.ok ? null : response.status);
  }
  if (response.status === 409) checkEdition();
  if (!response.ok) throw new Refusal(answer.error ?? `The server failed (status ${response.status}).`, response.status);
  return answer;
}

async function request(path, body = null, timeout = undefined) {
  for (const wait of RETRY_WAITS_MS) {
    try {
      return await requestOnce(path, body, timeout);
    } catch (error) {
      if (!error.isPassing) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, wait));
  }
  return requestOnce(path, body, timeout);
}

// `given` may be the page's whole state. Its typed texts are left out, since they can be too long for an address.
function ask(path, { text, words, against, sought, groups, ignored, ...given } = {}) {
  return request(`${path}?${new URLSearchParams(Object.entries(given).filter(([, value]) => value != null))}`);
}

function compute(path, body) {
  return request(path, body);
}

// Each change has an id, and the server stores an id once. So a save whose reply was lost can be sent again, by
// request or by the reader, and still takes one Undo.
async function save(path, body) {
  const described = JSON.stringify([path, body]);
  if (connection.unconfirmed?.request !== described) connection.unconfirmed = { request: described, change: randomId() };
  const { change } = connection.unconfirmed;
  connection.savesUnderWay += 1;
  try {
    const answer = await request(path, { ...body, change, by: annotatorName.get() }, SAVE_TIMEOUT_MS);
    connection.unconfirmed = null;
    return answer;
  } finally {
    connection.savesUnderWay -= 1;
  }
}

function randomId() {
  return [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

// Resolves to whether the server answers.
async function checkEdition() {
  const found = await requestOnce("edition", null, HEARTBEAT_MS).catch(() => null);
  if (found && found.edition !== connection.edition) connection.onRunChanged();
  return found !== null;
}

// Notices a rerun, and repeats the requests that failed once the server is back.
function watchServer(edition, onRunChanged) {
  Object.assign(connection, { edition, onRunChanged });

  async function beat() {
    if (document.hidden || !(await checkEdition())) return;
    for (const retry of document.querySelectorAll("button.retry")) retry.click();
  }

  setInterval(beat, HEARTBEAT_MS);
  addEventListener("focus", beat);
  addEventListener("online", beat);
  addEventListener("beforeunload", (event) => connection.savesUnderWay > 0 && event.preventDefault());
}

// The browser keeps the name. It tells answers apart, and proves nothing.
const annotatorName = {
  get: () => localStorage.getItem("lc-ray annotator") ?? "",
  set: (name) => localStorage.setItem("lc-ray annotator", name),
};
