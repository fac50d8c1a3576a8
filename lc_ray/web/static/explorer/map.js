// The map of a layer's concepts. Zooming in makes room for more of their names.

const MAP = { margin: 36, deepest: 24, nameWidth: 6.6, nameHeight: 15, step: 1.5, leastDrag: 5 };

function mapView(source, run, go) {
  // Where the reader has zoomed to in each layer. A search leaves that as it is.
  const cameras = new Map(run.layers.map(({ layer }) => [layer, { zoom: 1, x: 0, y: 0 }]));
  return loadedView(go, {
    keys: ["layer", "q", "filter"],
    controls: (change) => [
      layerControl(run, change),
      searchControl("q", "Word, tag, label or #", change),
      choiceControl("filter", "Show", filtersOf(run), change),
    ],
    load: (state) => ask("map", state),
    draw({ points }, given) {
      const state = { ...given, k: null };
      const found = points.filter((point) => point.found).length;
      return html("figure", {},
        found === 0 && noMatchView(run, state),
        mapPanel(points, state, cameras.get(state.layer)),
        html("figcaption", {},
          `${number(found)} of ${plural(points.length, "concept")}, placed by t-SNE on their centroids: `,
          "neighbours are alike, and long distances mean little. Area is occurrences; colour is a main branch of the tree. ",
          "Scroll, pinch or press + and − to zoom; drag or use the arrows to move."));
    },
  });
}

function mapPanel(points, state, camera) {
  const usual = points.reduce((sum, { size }) => sum + size, 0) / points.length;
  const ranked = points.toSorted((a, b) => b.found - a.found || b.size - a.size);
  const linked = (point, shape) => svg("a", { href: conceptLink(point, state), tabindex: "-1" },
    shape, svg("title", {}, `#${point.concept} ${point.name} · ${plural(point.size, "occurrence")}`));
  const dots = ranked.map((point) => svg("circle", { class: `b${point.branch}${point.found ? "" : " faint"}` }));
  const names = svg("g", { class: "names" });
  const canvas = svg("svg", { role: "group", "aria-label": "Map of the concepts" },
    ranked.map((point, i) => linked(point, dots[i])), names);
  const panel = html("div", { class: "panel map", tabindex: "0" }, canvas);

  function draw() {
    const { clientWidth: width, clientHeight: height } = panel;
    // A panel that has left the page has no size, and must not move the camera that it shares with the next.
    if (!width) return;
    camera.x = Math.min(0, Math.max(width * (1 - camera.zoom), camera.x));
    camera.y = Math.min(0, Math.max(height * (1 - camera.zoom), camera.y));
    const unit = Math.min(16, 0.17 * Math.sqrt((width * height) / points.length)) * camera.zoom ** 0.35;
    const taken = [];
    const shown = [];
    ranked.forEach((point, i) => {
      const cx = camera.x + camera.zoom * (MAP.margin + point.x * (width - 2 * MAP.margin));
      const cy = camera.y + camera.zoom * (MAP.margin + point.y * (height - 2 * MAP.margin));
      const r = Math.max(2.5, unit * Math.min(3, Math.sqrt(point.size / usual)));
      build(dots[i], { cx, cy, r }, []);
      if (!point.found || cx < 0 || cx > width || cy < 0 || cy > height) return;
      const text = point.name.split(", ").slice(0, camera.zoom < 2 ? 1 : 3).join(", ").slice(0, 32);
      const half = (text.length * MAP.nameWidth) / 2 + 8;
      const y = cy - r - 3;
      if (cx < half || cx > width - half || y < MAP.nameHeight) return;
      if (taken.some((box) => Math.abs(box.cx - cx) < box.half + half && Math.abs(box.y - y) < 1.5 * MAP.nameHeight)) return;
      taken.push({ cx, y, half });
      shown.push(linked(point, svg("text", { x: cx, y }, text)));
    });
    fill(names, shown);
  }

  // x and y are the point of the panel that stays where it is.
  function zoomBy(factor, x = panel.clientWidth / 2, y = panel.clientHeight / 2) {
    const zoom = Math.min(MAP.deepest, Math.max(1, camera.zoom * factor));
    camera.x = x - ((x - camera.x) * zoom) / camera.zoom;
    camera.y = y - ((y - camera.y) * zoom) / camera.zoom;
    camera.zoom = zoom;
    draw();
  }

  function moveBy(x, y) {
    camera.x += x;
    camera.y += y;
    draw();
  }

  new ResizeObserver(draw).observe(panel);
  steerMap(panel, zoomBy, moveBy);
  return html("div", { class: "map-frame" }, panel,
    html("div", { class: "zoom" },
      button("+", () => zoomBy(MAP.step), { "aria-label": "Zoom in", "aria-keyshortcuts": "+" }),
      button("−", () => zoomBy(1 / MAP.step), { "aria-label": "Zoom out", "aria-keyshortcuts": "-" }),
      button("All", () => zoomBy(0), { "aria-label": "Show the whole map" })));
}

// Lets the wheel, the keys, a mouse and one or two fingers zoom and move a map.
function steerMap(panel, zoomBy, moveBy) {
  // Where each pointer that is down was last seen.
  const pointers = new Map();
  let isDragging = false;

  function placeOf(event) {
    const box = panel.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
  }

  function onMove(event) {
    const from = pointers.get(event.pointerId);
    if (!from) return;
    const to = placeOf(event);
    // A hand that trembles while it clicks doesn't drag.
    if (!isDragging && Math.hypot(to.x - from.x, to.y - from.y) < MAP.leastDrag) return;
    isDragging = true;
    panel.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, to);
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    const reach = (place) => Math.max(1, Math.hypot(place.x - other.x, place.y - other.y));
    if (other) zoomBy(reach(to) / reach(from), other.x, other.y);
    else moveBy(to.x - from.x, to.y - from.y);
  }

  const keys = {
    "=": () => zoomBy(MAP.step),
    ArrowLeft: () => moveBy(80, 0),
    ArrowRight: () => moveBy(-80, 0),
    ArrowUp: () => moveBy(0, 80),
    ArrowDown: () => moveBy(0, -80),
  };
  build(panel, {
    onwheel(event) {
      event.preventDefault();
      const { x, y } = placeOf(event);
      zoomBy(Math.exp(-event.deltaY / 400), x, y);
    },
    onpointerdown(event) {
      if (event.isPrimary) {
        pointers.clear();
        isDragging = false;
      }
      pointers.set(event.pointerId, placeOf(event));
    },
    onpointermove: (event) => event.buttons && onMove(event),
    onpointerup: (event) => pointers.delete(event.pointerId),
    onpointercancel: (event) => pointers.delete(event.pointerId),
    onclick: (event) => isDragging && event.preventDefault(),
    ondragstart: (event) => event.preventDefault(),
    onkeydown(event) {
      if (isTyping(event) || !Object.hasOwn(keys, event.key)) return;
      event.preventDefault();
      keys[event.key]();
    },
  }, []);
}
