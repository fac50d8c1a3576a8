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

  const head = html("tr", {},
    html("th", { scope: "col" }, "Layer"),
    html("th", { scope: "col" }, "Concepts"),
    html("th", { scope: "col" }, "Any tag"),
    html("th", { scope: "col", title: "Those under Any tag that hold a single word type" }, "Of one word"),
    run.tagsets.map(({ name, description }) => html("th", { scope: "col", title: description }, name)),
    html("th", { scope: "col", title: "No one tag aligns, but several of one tag set do together" }, "Union"),
    html("th", { scope: "col" }, "Unexplained"));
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
      "Under each count: what ", html("b", {}, "chance"),
      " gives (when whole words or sentences swap their tags) · ", html("b", {}, "coverage"),
      " (the share of its tags that align with some concept). ",
      `A star marks a count beyond chance (p ≤ ${SIGNIFICANT}). Point at a cell for its p-value, or choose it to see its concepts. `,
      "A concept ", html("b", {}, "of one word"), " aligns easily and groups nothing; ", html("code", {}, "--min-types 2"),
      " leaves those out. Under ", html("b", {}, "Union"), " are the concepts that align with no single tag, but with several ",
      "of one tag set together."));
}
