// The map of a layer's concepts. Zooming in makes room for more of their names.

const MAP = { margin: 36, deepest: 24, nameWidth: 6.6, nameHeight: 15 };

function mapView(source, run, go) {
  return loadedView(go, {
    keys: ["layer", "q", "filter"],
    controls: (change) => [
      layerControl(run, change),
      searchControl("q", "Word, tag or label", change),
      choiceControl("filter", "Show", filtersOf(run), change),
    ],
    load: (state) => ask("map", state),
    draw: ({ points }, state) => html("figure", {},
      mapPanel(points, { ...state, k: null }),
      html("figcaption", {},
        `${number(points.filter(({ found }) => found).length)} of ${plural(points.length, "concept")}, placed by t-SNE on their centroids: `,
        "neighbours are alike, and long distances mean little. Area is occurrences; colour is a main branch of the tree. ",
        "Scroll or press + and − to zoom; drag or use the arrows to move.")),
  });
}

function mapPanel(points, state) {
  const usual = points.reduce((sum, { size }) => sum + size, 0) / points.length;
  const ranked = points.toSorted((a, b) => b.found - a.found || b.size - a.size);
  const dots = ranked.map((point) => svg("circle", { class: `b${point.branch}${point.found ? "" : " faint"}` }));
  const links = ranked.map((point, i) =>
    svg("a", { href: conceptLink(point, state), tabindex: "-1" },
      dots[i], svg("title", {}, `#${point.concept} ${point.name} · ${plural(point.size, "occurrence")}`)));
  const names = svg("g", { class: "names" });
  const canvas = svg("svg", { role: "group", "aria-label": "Map of the concepts" }, links, names);
  const panel = html("div", { class: "panel map", tabindex: "0" }, canvas);
  const view = { zoom: 1, x: 0, y: 0 };
  let dragged = false;

  function draw() {
    const { clientWidth: width, clientHeight: height } = panel;
    view.x = Math.min(0, Math.max(width * (1 - view.zoom), view.x));
    view.y = Math.min(0, Math.max(height * (1 - view.zoom), view.y));
    const unit = Math.min(16, 0.17 * Math.sqrt((width * height) / points.length)) * view.zoom ** 0.35;
    const taken = [], shown = [];
    ranked.forEach((point, i) => {
      const cx = view.x + view.zoom * (MAP.margin + point.x * (width - 2 * MAP.margin));
      const cy = view.y + view.zoom * (MAP.margin + point.y * (height - 2 * MAP.margin));
      const r = Math.max(2.5, unit * Math.min(3, Math.sqrt(point.size / usual)));
      build(dots[i], { cx, cy, r }, []);
      if (!point.found || cx < 0 || cx > width || cy < 0 || cy > height) return;
      const text = point.name.split(", ").slice(0, view.zoom < 2 ? 1 : 3).join(", ").slice(0, 32);
      const half = (text.length * MAP.nameWidth) / 2 + 8, y = cy - r - 3;
      if (cx < half || cx > width - half) return;
      if (taken.some((box) => Math.abs(box.cx - cx) < box.half + half && Math.abs(box.y - y) < 1.5 * MAP.nameHeight)) return;
      taken.push({ cx, y, half });
      shown.push(svg("text", { x: cx, y }, text));
    });
    fill(names, shown);
  }

  function zoomBy(factor, x = panel.clientWidth / 2, y = panel.clientHeight / 2) {
    const zoom = Math.min(MAP.deepest, Math.max(1, view.zoom * factor));
    Object.assign(view, { x: x - ((x - view.x) * zoom) / view.zoom, y: y - ((y - view.y) * zoom) / view.zoom, zoom });
    draw();
  }

  function moveBy(x, y) {
    Object.assign(view, { x: view.x + x, y: view.y + y });
    draw();
  }

  const keys = {
    "+": () => zoomBy(1.5), "=": () => zoomBy(1.5), "-": () => zoomBy(1 / 1.5),
    ArrowLeft: () => moveBy(80, 0), ArrowRight: () => moveBy(-80, 0), ArrowUp: () => moveBy(0, 80), ArrowDown: () => moveBy(0, -80),
  };
  new ResizeObserver(draw).observe(panel);
  return build(panel, {
    onwheel(event) {
      event.preventDefault();
      const box = panel.getBoundingClientRect();
      zoomBy(Math.exp(-event.deltaY / 400), event.clientX - box.left, event.clientY - box.top);
    },
    onpointerdown: () => (dragged = false),
    onpointermove(event) {
      if (!event.buttons) return;
      dragged ||= Math.hypot(event.movementX, event.movementY) > 2;
      moveBy(event.movementX, event.movementY);
    },
    onclick: (event) => dragged && event.preventDefault(),
    ondragstart: (event) => event.preventDefault(),
    onkeydown(event) {
      if (isTyping(event) || !Object.hasOwn(keys, event.key)) return;
      event.preventDefault();
      keys[event.key]();
    },
  }, []);
}
