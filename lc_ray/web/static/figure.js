// Aligned concepts by layer, over what chance gives. Every tag set has the same scale.

// More lines than this in one panel can't be told apart. Each has a shape as well as a colour.
const MARKERS = [
  "M-3.4 0a3.4 3.4 0 1 0 6.8 0a3.4 3.4 0 1 0-6.8 0",
  "M-3-3h6v6h-6z",
  "M0-4.2 4 3h-8z",
  "M0-4.3 4.3 0 0 4.3-4.3 0z",
];
const PLOT = { height: 184, left: 36, top: 10, bottom: 148 };
const TICK_WIDTH = 24;

// A tag set's points are {layer, count, chance, low, high, isBeyond, text}. `chance` is null where it is outdated.
function seriesOf(run) {
  return run.tagsets.map(({ name }) => ({
    name,
    points: run.layers.filter((row) => scoreOf(row, name)).map((row) => {
      const score = scoreOf(row, name);
      const { star, text } = chanceOf(score);
      const { aligned: count, chance, chance_low: low, chance_high: high } = score;
      return { layer: row.layer, count, chance, low, high, isBeyond: star !== "", text };
    }),
  }));
}

// A scale has the `share` of a panel's height that a count reaches, and `ticks` as [share, text].
const SHARES_OF_MOST = {
  share: (count, { most }) => (most ? count / most : 0),
  ticks: [0, 0.5, 1].map((share) => [share, `${100 * share}%`]),
};

// With square roots, a tag set of few aligned concepts still shows beside one of many.
function rootScale(series) {
  const end = Math.max(4, ...series.flatMap(({ points }) => points.map(({ count, high }) => Math.max(count, high ?? 0))));
  const share = (count) => Math.sqrt(count / end);
  const counts = [0];
  for (let power = 1; power <= end; power *= 10) {
    for (const count of [power, 2 * power, 5 * power]) {
      if (count <= end && share(count) - share(counts.at(-1)) >= 0.15) counts.push(count);
    }
  }
  return { share, ticks: counts.map((count) => [share(count), number(count)]) };
}

function layerTicks(layers, width) {
  const gap = (layers.at(-1) - layers[0]) / Math.min(13, width / TICK_WIDTH);
  const step = 2 ** Math.ceil(Math.log2(Math.max(gap, 1)));
  const ticks = [];
  for (const layer of layers) if (!ticks.length || layer - ticks.at(-1) >= step) ticks.push(layer);
  return ticks;
}

function linePanel(group, layers, width, scale = SHARES_OF_MOST) {
  const { height, left, top, bottom } = PLOT;
  const right = width - 14;
  const x = (layer) => left + 8 + ((layer - layers[0]) / (layers.at(-1) - layers[0])) * (right - left - 16);
  const y = (share) => bottom - share * (bottom - top);
  const markerScale = width / layers.length < 20 ? 0.7 : 1;

  const lines = group.map((one, i) => {
    const place = (layer, count) => `${x(layer).toFixed(1)},${y(scale.share(count, one)).toFixed(1)}`;
    const along = (points, key) => points.map((point) => place(point.layer, point[key])).join(" ");
    const known = one.points.filter(({ chance }) => chance != null);
    return svg("g", { class: `series s${i}` },
      known.length > 0 && [
        svg("polygon", { points: `${along(known, "low")} ${along([...known].reverse(), "high")}` }),
        svg("polyline", { class: "chance", points: along(known, "chance") }),
      ],
      svg("polyline", { points: along(one.points, "count") }),
      one.points.map(({ layer, count, isBeyond, text }) => svg("path", {
        class: isBeyond === false ? "hollow" : "filled",
        d: MARKERS[i],
        transform: `translate(${place(layer, count)}) scale(${markerScale})`,
      }, svg("title", {}, `${one.name}, layer ${layer}: ${plural(count, "concept")}${text ? `, ${text}` : ""}`))));
  });
  const legend = group.map(({ name, most }, i) => html("li", { class: `s${i}` },
    svg("svg", { viewBox: "-5 -5 10 10", "aria-hidden": "true" }, svg("path", { d: MARKERS[i] })),
    name, " ", most != null && html("span", { class: "muted" }, `(${number(most)})`)));
  const label = `Aligned concepts by layer for ${group.map(({ name }) => name).join(", ")}`;

  return html("div", { class: "panel chart" },
    html("ul", { class: "legend" }, legend),
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
      scale.ticks.map(([share, text]) => [
        svg("line", { x1: left, x2: right, y1: y(share), y2: y(share) }),
        svg("text", { x: left - 6, y: y(share) + 3.5, "text-anchor": "end" }, text),
      ]),
      layerTicks(layers, right - left).map((layer) =>
        svg("text", { x: x(layer), y: bottom + 17, "text-anchor": "middle" }, layer)),
      svg("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, "layer"),
      lines));
}

// One layer has no lines to draw, so each tag set gets a bar, with a mark across it for chance.
function barPanel(series) {
  const measured = series.filter(({ points }) => points.length);
  const end = Math.max(1, ...measured.map(({ points: [{ count, high }] }) => Math.max(count, high ?? 0)));
  const reach = (count) => `${(100 * count) / end}%`;
  return html("div", { class: "panel bars s0" }, measured.map(({ name, points: [{ count, chance, isBeyond, text }] }) => [
    html("span", {}, name),
    svg("svg", { "aria-hidden": "true" },
      svg("rect", { class: isBeyond ? "filled" : "hollow", width: reach(count), height: "100%", rx: 3 }),
      chance != null && svg("line", { x1: reach(chance), x2: reach(chance), y1: "-20%", y2: "120%" })),
    html("b", { title: text }, number(count), isBeyond && "*", " ", html("small", { class: "muted" }, `(${chance?.toFixed(1) ?? "?"})`)),
  ]));
}

function figureView(run) {
  const series = seriesOf(run);
  const layers = run.layers.map((row) => row.layer);
  if (!series.length) return null;
  if (layers.length === 1) {
    return html("figure", { id: "figure" }, barPanel(series),
      html("figcaption", {}, `Aligned concepts at layer ${layers[0]}. The mark across a bar, and the number in brackets, is what chance gives. `,
        "A hollow bar is not beyond chance. Run more layers to see how they change."));
  }
  const scale = rootScale(series);
  // On a narrow screen the panels are drawn narrower, so that their text keeps its size.
  const width = innerWidth > 900 ? 220 : 160;
  return html("figure", { id: "figure" },
    html("div", { class: "charts" }, series.map((one) => linePanel([one], layers, width, scale))),
    html("figcaption", {}, "Aligned concepts by layer. All panels have one scale, of square roots so that small counts show. ",
      "The dotted line is what chance gives, and the band holds 95% of that. A hollow dot is not beyond chance."));
}
