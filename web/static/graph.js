// Draws the notes that #results holds. The library lays them out and handles the pointer.

const NODE_SIZE = 3;
const LINE = 16; // the height of a label
const FEW_NODES = 40;
const FEW_EDGES = 400;
const SYMMETRIC = ["SIMILAR_TO", "CONTRADICTS"];

const stage = document.getElementById("canvas");
const still = matchMedia("(prefers-reduced-motion)").matches;
const colours = new Map();
let focus = null;
let following = true; // the view fits the layout, until the user moves it

function colour(name) {
  if (!colours.has(name)) {
    stage.style.color = `var(--${name})`;
    colours.set(name, getComputedStyle(stage).color);
  }
  return colours.get(name);
}

const radius = (node) => NODE_SIZE * Math.sqrt(node.val);
const touches = ({ source, target }) => source === focus || target === focus;

// One path for each colour: a path for each shape is what makes a large graph slow.
function inBatches(context, items, colourOf, trace, paint) {
  for (const [name, batch] of Map.groupBy(items, colourOf)) {
    context.fillStyle = context.strokeStyle = colour(name);
    context.beginPath();
    batch.forEach(trace);
    paint();
  }
}

function drawEdges(context, scale, edges) {
  const arrows = edges.length < FEW_EDGES;
  const trace = ({ source, target, type }) => {
    context.moveTo(source.x, source.y);
    context.lineTo(target.x, target.y);
    if (!arrows || SYMMETRIC.includes(type)) return;
    const head = Math.min(8 / scale, 7);
    const angle = Math.atan2(source.y - target.y, source.x - target.x);
    const from = ([x, y], turn, length) => [x + Math.cos(angle + turn) * length, y + Math.sin(angle + turn) * length];
    const tip = from([target.x, target.y], 0, radius(target) + 1);
    context.moveTo(...from(tip, 0.45, head));
    context.lineTo(...tip);
    context.lineTo(...from(tip, -0.45, head));
  };
  context.lineWidth = (arrows ? 1.4 : 1 / devicePixelRatio) / scale;
  inBatches(context, edges, (edge) => edge.type, trace, () => context.stroke());
}

function drawNodes(context, scale, nodes) {
  const trace = (node) => {
    const size = Math.max(radius(node), 1.6 / scale);
    context.moveTo(node.x + size, node.y);
    context.arc(node.x, node.y, size, 0, 2 * Math.PI);
  };
  inBatches(context, nodes, (node) => node.outcome ?? "note", trace, () => context.fill());
}

// Below the node, above it or beside it, and then further off. Sizes are in screen pixels.
function* places(node, width, scale, rows) {
  const gap = radius(node) * scale + 4;
  const [x, y] = [node.x * scale, node.y * scale];
  const beside = [{ x: x + gap, y: y - LINE / 2 }, { x: x - gap - width, y: y - LINE / 2 }];
  // Away from its neighbours first, which leaves the other side free for their labels.
  const isAbove = node.near.reduce((sum, other) => sum + other.y - node.y, 0) > 0;
  for (let row = 0; row < rows; row++) {
    const both = [y + gap + row * LINE, y - gap - (row + 1) * LINE];
    yield* (isAbove ? both.reverse() : both).map((top) => ({ x: x - width / 2, y: top }));
    if (row === 0) yield* beside;
  }
}

// The first to ask for a place gets it. The nodes of a group, such as the two ends of a link, are
// labelled together or not at all. No label covers one of `obstacles`.
function drawLabels(context, scale, groups, { rows = 1, obstacles = [] }) {
  const placed = new Map();
  const dots = obstacles.map(({ x, y }) => ({ x: x * scale, y: y * scale }));
  const [left, right] = [0, graph.width()].map((x) => graph.screen2GraphCoords(x, 0).x * scale);
  Object.assign(context, {
    font: `${12 / scale}px ${getComputedStyle(stage).fontFamily}`,
    textAlign: "left",
    textBaseline: "middle",
    lineJoin: "round",
    lineWidth: 4 / scale,
    strokeStyle: colour("card"),
    fillStyle: colour("text"),
  });
  const placeFor = (node) => {
    const text = node === focus ? node.title : node.label;
    const width = context.measureText(text).width * scale;
    for (const place of places(node, width, scale, rows)) {
      const x = Math.max(left + 8, Math.min(place.x, right - width - 8));
      const isTaken = (other) =>
        x < other.x + other.width + 10 && other.x < x + width + 10 && Math.abs(place.y - other.y) < LINE;
      const isCovered = (dot) => dot.x > x && dot.x < x + width && dot.y > place.y && dot.y < place.y + LINE;
      if (![...placed.values()].some(isTaken) && !dots.some(isCovered)) return { text, width, x, y: place.y };
    }
  };
  for (const group of groups) {
    const unlabelled = group.filter((node) => !placed.has(node));
    const allFit = unlabelled.every((node) => {
      const label = placeFor(node);
      return label && placed.set(node, label);
    });
    if (!allFit) for (const node of unlabelled) placed.delete(node);
  }
  for (const { text, x, y } of placed.values()) {
    context.strokeText(text, x / scale, (y + LINE / 2) / scale);
    context.fillText(text, x / scale, (y + LINE / 2) / scale);
  }
}

function drawRings(context, scale, nodes) {
  const trace = (node) => {
    const size = radius(node) + 3 / scale;
    context.moveTo(node.x + size, node.y);
    context.arc(node.x, node.y, size, 0, 2 * Math.PI);
  };
  context.lineWidth = 1.5 / scale;
  inBatches(context, nodes, () => "accent", trace, () => context.stroke());
}

function draw(context, scale) {
  const { nodes, links } = graph.graphData();
  const [start, end] = [graph.screen2GraphCoords(0, 0), graph.screen2GraphCoords(graph.width(), graph.height())];
  const visible = nodes.filter(({ x, y }) => x > start.x - 20 && x < end.x + 20 && y > start.y - 20 && y < end.y + 20);
  context.globalAlpha = focus ? 0.08 : 0.55;
  drawEdges(context, scale, links);
  context.globalAlpha = focus ? 0.2 : 1;
  drawNodes(context, scale, visible);
  drawRings(context, scale, visible.filter((node) => node.is_found));
  context.globalAlpha = 1;
  if (focus) {
    const edges = links.filter(touches);
    const near = [...new Set([focus, ...focus.near])];
    drawEdges(context, scale, edges);
    drawNodes(context, scale, near);
    drawLabels(context, scale, near.map((node) => [node]), { rows: 6 });
  } else if (visible.length <= FEW_NODES) {
    drawLabels(context, scale, visible.map((node) => [node]), { rows: 3 });
  } else if (visible.length < 300) {
    const ends = visible.flatMap((node) => node.near.map((other) => [node, other]));
    const groups = ends.length ? ends : visible.map((node) => [node]);
    drawLabels(context, scale, groups, { obstacles: visible });
  }
}

// Keeps notes with no links from drifting away.
function gravity(alpha) {
  for (const node of graph.graphData().nodes) {
    node.vx -= node.x * alpha * 0.035;
    node.vy -= node.y * alpha * 0.05;
  }
}

function fit() {
  const box = graph.getGraphBbox();
  if (!box) return;
  const [[left, right], [top, bottom]] = [box.x, box.y];
  graph.centerAt((left + right) / 2, (top + bottom) / 2);
  graph.zoom(Math.min(2.4, (graph.width() * 0.78) / (right - left), (graph.height() * 0.84) / (bottom - top)));
}

function highlight(node) {
  focus = node;
  graph.nodeRelSize(NODE_SIZE); // setting it asks for a frame
}

function load() {
  const { nodes, edges } = JSON.parse(document.querySelector("#results script").textContent);
  const before = new Map(graph.graphData().nodes.map(({ id, x, y }) => [id, { x, y }]));
  for (const node of nodes) {
    const room = /\p{Script=Han}/u.test(node.title) ? 15 : 30;
    node.title = node.title.replaceAll("`", "");
    const label = node.title.length > room ? `${node.title.slice(0, room - 1).trimEnd()}…` : node.title;
    Object.assign(node, before.get(node.id), { label, near: [], val: 1 + Math.min(node.links, 16) / 2 });
  }
  const byId = new Map(nodes.map((node) => [node.id, node]));
  for (const edge of edges) {
    const [source, target] = [byId.get(edge.source), byId.get(edge.target)];
    source.near.push(target);
    target.near.push(source);
  }
  [focus, following] = [null, true];
  graph.d3Force("charge").strength(nodes.length < 20 ? -160 : -35);
  graph.d3Force("link").distance(nodes.length < 20 ? 70 : 35);
  graph.graphData({ nodes, links: edges });
}

const graph = new ForceGraph(stage)
  .nodeRelSize(NODE_SIZE)
  .nodeLabel(() => "")
  .nodeCanvasObject(() => {})
  .linkVisibility(false)
  .onRenderFramePost(draw)
  .d3Force("gravity", gravity)
  .d3AlphaDecay(0.035)
  .d3AlphaMin(0.005)
  .warmupTicks(still ? 150 : 0)
  .minZoom(0.03)
  .maxZoom(10)
  .onEngineTick(() => following && fit())
  .onEngineStop(() => following && fit())
  .onNodeHover(highlight)
  .onNodeClick((node) => location.assign(`/notes/${node.id}`));
graph.d3Force("charge").theta(1.5); // a rougher sum, at half the cost

function press(key) {
  const zoom = { "+": 1.4, "=": 1.4, "-": 1 / 1.4 }[key];
  const pan = { ArrowLeft: [-80, 0], ArrowRight: [80, 0], ArrowUp: [0, -80], ArrowDown: [0, 80] }[key];
  if (!zoom && !pan && key !== "0") return false;
  const { x, y } = graph.centerAt();
  if (zoom) graph.zoom(graph.zoom() * zoom, still ? 0 : 150);
  else if (pan) graph.centerAt(x + pan[0] / graph.zoom(), y + pan[1] / graph.zoom());
  else fit();
  following = key === "0";
  return true;
}

stage.addEventListener("keydown", (event) => {
  if (!event.ctrlKey && !event.metaKey && press(event.key)) event.preventDefault();
});
for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => press(button.dataset.key);
for (const type of ["wheel", "pointerdown"]) stage.addEventListener(type, () => (following = false), { capture: true, passive: true });
for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    if (stage.contains(target)) return;
    const id = Number(target.closest("[data-node]")?.dataset.node);
    highlight(graph.graphData().nodes.find((node) => node.id === id));
  });
}
matchMedia("(prefers-color-scheme: dark)").onchange = () => (colours.clear(), highlight(null));
new ResizeObserver(() => {
  graph.width(stage.clientWidth).height(stage.clientHeight);
  if (following) fit();
}).observe(stage);
document.querySelector(".filters").addEventListener("htmx:after:swap", load);
load();
