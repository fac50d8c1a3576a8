// Layers by tag sets: how many concepts align, what chance gives, and the coverage.

function scoreOf(row, tagset) {
  return Object.hasOwn(row.tagsets, tagset) ? row.tagsets[tagset] : null;
}

const SIGNIFICANT = 0.05;

// What chance gives for one count: a star if the count is beyond it, its mean, and all of it in words.
function chanceOf(figures, prefix = "") {
  const [mean, low, high, p] = ["chance", "chance_low", "chance_high", "p_value"].map((name) => figures[prefix + name]);
  if (mean == null) return { star: "", mean: "?", text: "its chance level is outdated" };
  return {
    star: p <= SIGNIFICANT ? "*" : "",
    mean: mean.toFixed(1),
    text: `${mean.toFixed(1)} by chance (${number(low)} to ${number(high)}), p = ${Number(p.toPrecision(2))}`,
  };
}

// conceptsLink(state, attributes, ...children) makes a link to the concepts that a state selects.
function tableView(run, conceptsLink) {
  function cell(row, filter, count, detail, title, star = "") {
    return html("td", { class: "score", "--share": row.k ? count / row.k : 0 },
      conceptsLink({ layer: row.layer, filter }, { title, "aria-label": title, class: count ? null : "zero" },
        html("b", {}, number(count), star), " ", html("small", {}, detail)));
  }

  function totalCell(row, filter, count, meaning, chance) {
    const title = `Layer ${row.layer}: ${number(count)} of ${plural(row.k, "concept")} ${meaning}`;
    if (chance) return cell(row, filter, count, chance.mean, `${title}, ${chance.text}`, chance.star);
    return cell(row, filter, count, percent(row.k ? count / row.k : 0), title);
  }

  function scoreCell(row, name) {
    const score = scoreOf(row, name);
    if (!score) return html("td", { class: "muted" }, "–");
    const chance = chanceOf(score);
    let detail = chance.mean;
    let title = `Layer ${row.layer}, ${name}: ${plural(score.aligned, "concept")} aligned, ${chance.text}`;
    if (score.coverage != null) {
      detail += ` · ${percent(score.coverage)}`;
      title += `; ${number(score.tags_aligned)} of ${plural(score.tags_present, "tag")} covered`;
    }
    if (score.only_by_union != null) title += `; its unions explain ${number(score.only_by_union)} of those in the Union column`;
    return cell(row, TAGSET_FILTER + name, score.aligned, detail, title, chance.star);
  }

  // The small figure under a count differs from column to column, so each heading says what its own is.
  function heading(name, under, title) {
    return html("th", { scope: "col", title }, name, " ", html("small", {}, under));
  }

  const hasCoverage = (name) => run.layers.some((row) => scoreOf(row, name)?.coverage != null);
  const head = html("tr", {},
    html("th", { scope: "col" }, "Layer"),
    html("th", { scope: "col" }, "Concepts"),
    heading("Any tag", "chance"),
    html("th", { scope: "col", title: "Those under Any tag that hold a single word type" }, "Of one word"),
    run.tagsets.map(({ name, description }) => heading(name, hasCoverage(name) ? "chance · coverage" : "chance", description)),
    heading("Union", "chance", "No one tag aligns, but several of one tag set do together"),
    heading("Unexplained", "share of concepts", "Neither a tag nor a union aligns"));
  const rows = run.layers.map((row) => html("tr", {},
    html("th", { scope: "row" }, row.layer),
    html("td", {}, number(row.k)),
    totalCell(row, "aligned", row.aligned, "aligned with some tag", chanceOf(row)),
    html("td", { class: "muted" }, number(row.one_word)),
    run.tagsets.map(({ name }) => scoreCell(row, name)),
    totalCell(row, "union", row.by_union, "explained only by a union of tags", chanceOf(row, "by_union_")),
    totalCell(row, "unexplained", row.unexplained, "unexplained")));

  return html("figure", { id: "table" },
    html("div", { class: "panel scroll" },
      html("table", { class: "scores" }, html("thead", {}, head), html("tbody", {}, rows))),
    html("figcaption", {},
      html("p", {},
        "Each large number counts concepts. Under a tag set or ", html("b", {}, "Any tag"), " are those that align with one tag. Under ",
        html("b", {}, "Union"), " are those that align with no single tag, but with several of one tag set together. The rest are ",
        html("b", {}, "Unexplained"), ", so Any tag, Union and Unexplained add up to the layer’s concepts. A concept ",
        html("b", {}, "of one word"), " aligns easily and groups nothing; ", html("code", {}, "lc-ray run --min-types 2"), " leaves those out."),
      html("p", {},
        "Each heading names the small numbers below it. ", html("b", {}, "Chance"),
        " is the count when whole words or sentences swap their tags, and a star marks a count beyond it ",
        `(p ≤ ${SIGNIFICANT}). `, html("b", {}, "Coverage"), " is the share of a tag set’s tags that align with some concept. ",
        "Point at a cell for its p-value, or choose it to see its concepts.")));
}
