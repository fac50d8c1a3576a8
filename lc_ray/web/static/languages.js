// For a corpus of several languages: how many concepts they share in each layer.

const LANGUAGE_CURVES = {
  shared: "shared",
  single: "one language",
  shared_by_chance: "shared, by chance",
  single_by_chance: "one language, by chance",
};

function languagesView(run) {
  const rows = run.layers.filter((row) => row.languages);
  if (!rows.length) return null;
  return html("section", { id: "languages" },
    html("h2", {}, "Which concepts the languages share"),
    html("p", { class: "muted" },
      `A concept belongs to one language when that has at least ${number(run.threshold * 100)}% of its occurrences. `,
      "It is shared when two or more languages are well represented: with two of equal size, each has at least 30%. ",
      "For chance, whole words or sentences swap their languages."),
    rows.length > 1 && languageCurves(rows),
    languageTable(rows));
}

function languageCurves(rows) {
  const most = Math.max(...rows.map((row) => row.k));
  const series = Object.entries(LANGUAGE_CURVES).filter(([key]) => rows[0].languages[key] != null).map(([key, name]) => (
    { name, most, points: rows.map((row) => ({ layer: row.layer, count: row.languages[key] })) }));
  return html("figure", {},
    html("div", { class: "charts" }, linePanel(series, rows.map((row) => row.layer), innerWidth > 900 ? 1040 : 360)),
    html("figcaption", {}, "Concepts of each kind by layer, as a share of all the layer’s concepts (in brackets)."));
}

function languageTable(rows) {
  const codes = Object.keys(rows[0].languages.single_in);
  const titles = ["Layer", "Concepts", "Shared", "By their own words", "One language", ...codes];
  const beside = (count, { star, mean, text }) => (
    [html("b", {}, number(count), star), " ", html("small", { title: text }, `(${mean})`)]);
  const body = rows.map(({ layer, k, languages }) => html("tr", {},
    html("th", { scope: "row" }, layer),
    [
      number(k),
      beside(languages.shared, chanceOf(languages, "shared_by_")),
      number(languages.shared_by_own_words),
      beside(languages.single, chanceOf(languages, "single_by_")),
      ...codes.map((code) => number(languages.single_in[code])),
    ].map((cell) => html("td", {}, cell))));
  return html("figure", {},
    html("div", { class: "panel scroll" },
      html("table", { class: "scores" },
        html("thead", {}, html("tr", {}, titles.map((title) => html("th", { scope: "col" }, title)))),
        html("tbody", {}, body))),
    html("figcaption", {},
      "In brackets is what chance gives. A star marks fewer shared concepts than that, or more of one language ",
      `(p ≤ ${SIGNIFICANT}). A concept is shared `, html("b", {}, "by their own words"),
      " if it still is without the words that several languages have, such as numbers and names."));
}
