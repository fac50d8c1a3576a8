// Aligned concepts by layer, each tag set divided by its own maximum.

// More lines than this in one panel can't be told apart. Each has a shape as well as a colour.
const MARKERS = [
  "M-3.4 0a3.4 3.4 0 1 0 6.8 0a3.4 3.4 0 1 0-6.8 0",
  "M-3-3h6v6h-6z",
  "M0-4.2 4 3h-8z",
  "M0-4.3 4.3 0 0 4.3-4.3 0z",
];
const PLOT = { height: 184, left: 36, top: 10, bottom: 148 };
const MOST_TICKS = 13;

function seriesOf(run) {
  return run.tagsets.map(({ name }) => {
    const points = run.layers
      .filter((row) => scoreOf(row, name))
      .map((row) => ({ layer: row.layer, count: scoreOf(row, name).aligned, chance: scoreOf(row, name).chance }));
    return { name, points, most: Math.max(0, ...points.map(({ count }) => count)) };
  });
}

// Consecutive groups whose sizes differ by at most one.
function evenGroups(items, limit) {
  const count = Math.ceil(items.length / limit);
  const edge = (i) => Math.ceil((i * items.length) / count);
  return Array.from({ length: count }, (_, i) => items.slice(edge(i), edge(i + 1)));
}

function layerTicks(layers) {
  const gap = (layers.at(-1) - layers[0]) / MOST_TICKS;
  const step = 2 ** Math.ceil(Math.log2(Math.max(gap, 1)));
  const ticks = [];
  for (const layer of layers) if (!ticks.length || layer - ticks.at(-1) >= step) ticks.push(layer);
  return ticks;
}

function linePanel(group, layers, width) {
  const { height, left, top, bottom } = PLOT;
  const right = width - 14;
  const x = (layer) => left + 8 + ((layer - layers[0]) / (layers.at(-1) - layers[0])) * (right - left - 16);
  const y = (share) => bottom - share * (bottom - top);
  const markerScale = layers.length > 16 ? 0.6 : 1;

  const lines = group.map(({ name, points, most }, i) => {
    const place = ({ layer, count }) => `${x(layer).toFixed(1)},${y(most ? count / most : 0).toFixed(1)}`;
    const byChance = points.filter(({ chance }) => chance != null)
      .map(({ layer, chance }) => place({ layer, count: Math.min(chance, most) }));
    return svg("g", { class: `series s${i}` },
      byChance.length > 0 && svg("polyline", { class: "chance", points: byChance.join(" ") }),
      svg("polyline", { points: points.map(place).join(" ") }),
      points.map((point) =>
        svg("path", { d: MARKERS[i], transform: `translate(${place(point)}) scale(${markerScale})` },
          svg("title", {}, `${name}, layer ${point.layer}: ${plural(point.count, "concept")}`))));
  });
  const legend = group.map(({ name, most }, i) => html("li", { class: `s${i}` },
    svg("svg", { viewBox: "-5 -5 10 10", "aria-hidden": "true" }, svg("path", { d: MARKERS[i] })),
    name, " ", html("span", { class: "muted" }, `(${number(most)})`)));
  const label = `Aligned concepts by layer for ${group.map(({ name }) => name).join(", ")}`;

  return html("div", { class: "panel chart" },
    html("ul", { class: "legend" }, legend),
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
      [0, 0.5, 1].map((share) => [
        svg("line", { x1: left, x2: right, y1: y(share), y2: y(share) }),
        svg("text", { x: left - 6, y: y(share) + 3.5, "text-anchor": "end" }, percent(share)),
      ]),
      layerTicks(layers).map((layer) =>
        svg("text", { x: x(layer), y: bottom + 17, "text-anchor": "middle" }, layer)),
      svg("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, "layer"),
      lines));
}

// With one layer every tag set is at its own maximum, so the counts are drawn instead.
function barPanel(series) {
  const most = Math.max(1, ...series.map((one) => one.most));
  return html("div", { class: "panel bars s0" }, series.map((one) => [
    html("span", {}, one.name),
    svg("svg", { "aria-hidden": "true" },
      svg("rect", { width: `${(100 * one.most) / most}%`, height: "100%", rx: 3 })),
    html("b", {}, number(one.most), " ", html("small", { class: "muted" }, `(${one.points[0]?.chance?.toFixed(1) ?? "?"})`)),
  ]));
}

function figureView(run) {
  const series = seriesOf(run);
  const layers = run.layers.map((row) => row.layer);
  if (!series.length) return null;
  if (layers.length === 1) {
    return html("figure", { id: "figure" }, barPanel(series),
      html("figcaption", {}, `Aligned concepts at layer ${layers[0]}, and (by chance). Run more layers to see how they change.`));
  }
  const groups = evenGroups(series, MARKERS.length);
  // Fewer panels are drawn wider, not larger, unless they are stacked on a narrow screen.
  const width = groups.length < 3 && innerWidth > 900 ? 520 : 360;
  return html("figure", { id: "figure" },
    html("div", { class: "charts" }, groups.map((group) => linePanel(group, layers, width))),
    html("figcaption", {}, "Aligned concepts by layer, as a share of each tag set’s maximum (in brackets). ",
      "The dotted lines are what chance gives."));
}
