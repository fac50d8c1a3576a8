// The kind of head that the model has, and the words that a concept promotes through it.

const LANGUAGE_MODELS = ["decoder", "masked language model"];
let knownHead = null;
// These words need the model, which is loaded only once the reader has asked. After that every concept shows them.
let showsPromoted = false;

async function modelHead() {
  const head = knownHead ?? await ask("head");
  if (head.isKnown) knownHead = head;
  return head;
}

function signed(value) {
  return `${value <= -0.005 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;
}

// This stays empty for a model that predicts no words.
function promotedView({ layer, concept }) {
  const body = region(html("div", { class: "promoted" }));
  const title = () => html("h4", {}, "The words that it makes the model predict");

  function load() {
    body.load(() => ask("promoted", { layer, concept }), ({ words }) => {
      showsPromoted = true;
      return [title(), html("p", { class: "tags" }, words.map(({ word, gain }) =>
        html("span", { class: "tag", title: `${signed(gain)} in log-probability` }, html("bdi", {}, word))))];
    });
  }

  function offer({ kind, isKnown }) {
    if (isKnown && !LANGUAGE_MODELS.includes(kind)) return;
    const text = isKnown ? "Load the model and show them" : "Fetch the model, and show them if it predicts words";
    fill(body.element, title(), button(text, load, { class: "quiet" }));
  }

  if (showsPromoted) load();
  // Where the server doesn't answer, the rest of the concept's page says so.
  else modelHead().then(offer, () => {});
  return body.element;
}
