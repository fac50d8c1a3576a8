// The parts of a view that answers a question: its invitation, its lead, its bars, keys and tables.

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
