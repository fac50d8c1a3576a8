// The map of a layer's concepts. Zooming in makes room for more of their names.

const MAP = { margin: 36, deepest: 24, nameWidth: 6.6, nameHeight: 15, step: 1.5, leastDrag: 5, closeUp: 5, hitsListed: 8, restMs: 200 };
// A camera is its zoom, and the point of the map that is in the middle. The map runs from 0 to 1 each way.
const WHOLE_MAP = { zoom: 1, x: 0.5, y: 0.5 };

function cameraInAddress() {
  const [zoom, x, y] = (detailOf("zoom") ?? "").split(",").map(Number);
  return [zoom, x, y].every(Number.isFinite) ? { zoom, x, y } : null;
}

function cameraText({ zoom, x, y }) {
  return zoom > 1 ? `${zoom.toFixed(2)},${x.toFixed(4)},${y.toFixed(4)}` : null;
}

function mapView(source, run, go) {
  // Where the reader has zoomed to in each layer. A search leaves that as it is.
  const cameras = new Map(run.layers.map(({ layer }) => [layer, { ...WHOLE_MAP }]));
  let map = null;
  const view = loadedView(go, {
    keys: ["layer", "q", "filter"],
    controls: (change) => [
      layerControl(run, change),
      searchControl("q", "Word, tag, label or #", change),
      choiceControl("filter", "Show", filtersOf(run), change),
    ],
    load: (state) => ask("map", state),
    draw({ points, order, branches, labels }, given) {
      const state = { ...given, k: null };
      const hits = order.length < points.length ? order.map((concept) => points[concept]) : [];
      const offScreen = html("span", { class: "off-screen" });
      map = mapPanel(points, hits, state, cameras.get(state.layer), (isOnScreen) => {
        const count = hits.filter((point) => !isOnScreen(point)).length;
        fill(offScreen, count > 0 && button(`${number(count)} off the screen: show ${count === 1 ? "it" : "all"}`, () => map.fit(hits), { class: "quiet" }));
      });
      return html("figure", {},
        order.length === 0 && noMatchView(run, state, labels),
        hits.length > 0 && html("p", { class: "map-hits" },
          html("b", {}, `${number(hits.length)} of ${plural(points.length, "concept")}`), offScreen,
          hits.slice(0, MAP.hitsListed).map((point) => html("a", { class: "tag", href: conceptLink(point, state) }, html("bdi", {}, point.name))),
          hits.length > MAP.hitsListed && html("span", { class: "others" }, "Open one, and the arrows go through them all")),
        map.element,
        mapLegend(points, branches, state, hits.length > 0, map.stress),
        html("figcaption", {},
          `Each dot is one of the ${plural(points.length, "concept")}, placed by t-SNE on its mean vector: neighbours are alike, and long distances mean little. `,
          "Scroll, pinch or press + and − to zoom; drag or use the arrows to move."));
    },
  });

  async function show(state, afresh) {
    const inAddress = cameraInAddress();
    Object.assign(cameras.get(state.layer), inAddress);
    await view.show(state, afresh);
    // The panel beside the map has to take its room first.
    await new Promise(requestAnimationFrame);
    if (namesAConcept(state) && matchMedia("(max-width: 760px)").matches) map?.element.scrollIntoView();
    map?.choose(state.k === null ? state.concept : null, !inAddress);
  }

  return { ...view, show };
}

// Names each colour after the largest concepts that have it. stress(branch) brings one out, or none for null.
function mapLegend(points, branches, state, hasHits, stress) {
  function branchEntry(node, branch) {
    const own = points.filter((point) => point.branch === branch).sort((a, b) => b.size - a.size);
    const words = [...new Set(own.slice(0, 3).map(({ name }) => name.split(", ")[0]))];
    const link = html("a", {
      href: conceptLink({ concept: null, node }, state), title: `A main branch of the tree, with ${plural(own.length, "concept")}`,
      onpointerenter: () => stress(branch), onpointerleave: () => stress(null), onfocus: () => stress(branch), onblur: () => stress(null),
    }, html("bdi", {}, words.join(", ")), own.length > words.length && "…");
    return [`dot b${branch}`, link];
  }

  return html("div", { class: "map-legend" },
    branches.length > 0 && [html("b", {}, "Colour: a main branch of the tree"), keyView(branches.map(branchEntry))],
    keyView([["dot small", "few occurrences"], ["dot large", "many"], hasHits && ["dot faint", "doesn’t match"]]));
}

// `hits` are the points that a search found, the best first. Where names are crowded, the first of them keep theirs.
// onDrawn(isOnScreen) is called after each drawing, with the function that tells whether a point can be seen.
function mapPanel(points, hits, state, camera, onDrawn) {
  const usual = points.reduce((sum, { size }) => sum + size, 0) / points.length;
  const ranked = points.toSorted((a, b) => b.found - a.found || b.size - a.size);
  const linked = (point, shape) => svg("a", { href: conceptLink(point, state), tabindex: "-1" },
    shape, svg("title", {}, `#${point.concept} ${point.name} · ${plural(point.size, "occurrence")}`));
  const dots = new Map(ranked.map((point) => [point, svg("circle", { class: `b${point.branch}${point.found ? "" : " faint"}` })]));
  const names = svg("g", { class: "names" });
  // The faint dots lie beneath the others, and the small ones on top.
  const stacked = ranked.toSorted((a, b) => a.found - b.found || b.size - a.size);
  const canvas = svg("svg", { role: "group", "aria-label": "Map of the concepts" }, stacked.map((point) => linked(point, dots.get(point))), names);
  const panel = html("div", { class: "panel map", tabindex: "0" }, canvas);
  let chosen = null;
  let timer = null;

  // The pixels that the whole map takes at the present zoom.
  const across = () => camera.zoom * (panel.clientWidth - 2 * MAP.margin);
  const down = () => camera.zoom * (panel.clientHeight - 2 * MAP.margin);

  function placer() {
    const [width, height, wide, high] = [panel.clientWidth, panel.clientHeight, across(), down()];
    return (point) => {
      const cx = width / 2 + (point.x - camera.x) * wide;
      const cy = height / 2 + (point.y - camera.y) * high;
      return { cx, cy, isOnScreen: cx >= 0 && cx <= width && cy >= 0 && cy <= height };
    };
  }

  function draw() {
    const { clientWidth: width, clientHeight: height } = panel;
    // A panel that has left the page has no size, and must not move the camera that it shares with the next.
    if (!width) return;
    camera.zoom = Math.min(MAP.deepest, Math.max(1, camera.zoom));
    for (const axis of ["x", "y"]) camera[axis] = Math.min(1 - 0.5 / camera.zoom, Math.max(0.5 / camera.zoom, camera[axis]));
    const unit = Math.min(16, 0.17 * Math.sqrt((width * height) / points.length)) * camera.zoom ** 0.35;
    const place = placer();
    const taken = [];
    const shown = [];
    for (const point of new Set(present([chosen, hits.slice(0, MAP.hitsListed), ranked]))) {
      const { cx, cy, isOnScreen } = place(point);
      const r = Math.max(2.5, unit * Math.min(3, Math.sqrt(point.size / usual)));
      build(dots.get(point), { cx, cy, r }, []);
      if (!isOnScreen || !(point.found || point === chosen)) continue;
      const text = point.name.split(", ").slice(0, camera.zoom < 2 && point !== chosen ? 1 : 3).join(", ").slice(0, 32);
      const half = (text.length * MAP.nameWidth) / 2 + 8;
      const x = Math.min(width - half, Math.max(half, cx));
      const y = Math.max(MAP.nameHeight, cy - r - 3);
      if (taken.some((box) => Math.abs(box.x - x) < box.half + half && Math.abs(box.y - y) < 1.5 * MAP.nameHeight)) continue;
      taken.push({ x, y, half });
      shown.push(linked(point, svg("text", { x, y, class: point === chosen ? "chosen" : null }, text)));
    }
    fill(names, shown);
    onDrawn((point) => place(point).isOnScreen);
    // Browsers limit how often the address may change, so it waits until the map is at rest.
    clearTimeout(timer);
    timer = setTimeout(() => panel.isConnected && !panel.closest("[inert]") && setDetail("zoom", cameraText(camera)), MAP.restMs);
  }

  // Where no pointer says otherwise, zooming keeps the open concept in its place, or else the middle.
  function anchor() {
    const place = chosen && placer()(chosen);
    return place?.isOnScreen ? [place.cx, place.cy] : [panel.clientWidth / 2, panel.clientHeight / 2];
  }

  // x and y are the point of the panel that stays where it is.
  function zoomBy(factor, x = anchor()[0], y = anchor()[1]) {
    const zoom = Math.min(MAP.deepest, Math.max(1, camera.zoom * factor));
    const gained = 1 - camera.zoom / zoom;
    camera.x += ((x - panel.clientWidth / 2) / across()) * gained;
    camera.y += ((y - panel.clientHeight / 2) / down()) * gained;
    camera.zoom = zoom;
    draw();
  }

  function moveBy(x, y) {
    camera.x -= x / across();
    camera.y -= y / down();
    draw();
  }

  function fit(some) {
    const [[left, right], [top, bottom]] = ["x", "y"].map((axis) => {
      const values = some.map((point) => point[axis]);
      return [Math.min(...values), Math.max(...values)];
    });
    const zoom = Math.min(MAP.closeUp, 1 / Math.max(right - left, bottom - top));
    Object.assign(camera, { zoom, x: (left + right) / 2, y: (top + bottom) / 2 });
    draw();
  }

  // Marks the concept that is open. With mayMove, the map moves to it if it is off the screen.
  function choose(concept, mayMove) {
    dots.get(chosen)?.classList.remove("chosen");
    chosen = points[concept] ?? null;
    dots.get(chosen)?.classList.add("chosen");
    if (chosen && mayMove && !placer()(chosen).isOnScreen) Object.assign(camera, { x: chosen.x, y: chosen.y });
    draw();
  }

  function stress(branch) {
    for (const [point, dot] of dots) dot.classList.toggle("aside", branch !== null && point.branch !== branch);
  }

  new ResizeObserver(draw).observe(panel);
  steerMap(panel, zoomBy, moveBy);
  const element = html("div", { class: "map-frame" }, panel,
    html("div", { class: "zoom" },
      button("+", () => zoomBy(MAP.step), { "aria-label": "Zoom in", "aria-keyshortcuts": "+" }),
      button("−", () => zoomBy(1 / MAP.step), { "aria-label": "Zoom out", "aria-keyshortcuts": "-" }),
      button("All", () => zoomBy(0), { "aria-label": "Show the whole map" })));
  return { element, fit, choose, stress };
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
