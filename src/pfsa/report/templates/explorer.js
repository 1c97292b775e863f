// Adds the diagram's controls. The page renders all of its content, so this only shows and copies
// existing elements, and never parses text as HTML.
const ZOOM_STEP = 1.3;
const ZOOM_PER_WHEEL_PIXEL = 0.003;
const MAX_SCALE = 4;
const PAN_STEP_PIXELS = 60;
const MAX_CLICK_DISTANCE_PIXELS = 4;

const section = document.querySelector("#machine");
const toolbar = section.querySelector(".toolbar");
const viewport = section.querySelector(".viewport");
const legend = section.querySelector(".legend");
const selection = section.querySelector(".selection");

const getView = () => viewport.querySelector(".view:not([hidden])");
const getImage = () => [...getView().querySelectorAll("svg")].find((svg) => svg.checkVisibility());

function getFittedWidth() {
  const { width, height } = getImage().viewBox.baseVal;
  return Math.floor(Math.min(viewport.offsetWidth - 4, ((viewport.offsetHeight - 4) * width) / height));
}

// Scales the diagram about a point of the window, by default the centre of the viewport.
function zoomBy(factor, point) {
  const image = getImage();
  const frame = viewport.getBoundingClientRect();
  const { x, y } = point ?? { x: frame.x + frame.width / 2, y: frame.y + frame.height / 2 };
  const before = image.getBoundingClientRect();
  const minWidth = Math.min(getFittedWidth(), image.width.baseVal.value);
  const maxWidth = MAX_SCALE * image.width.baseVal.value;
  viewport.style.height = `${frame.height}px`;
  image.style.width = `${Math.min(Math.max(before.width * factor, minWidth), maxWidth)}px`;
  const after = image.getBoundingClientRect();
  const scale = after.width / before.width;
  viewport.scrollBy(after.x + (x - before.x) * scale - x, after.y + (y - before.y) * scale - y);
}

function fitDiagram() {
  zoomBy(getFittedWidth() / getImage().getBoundingClientRect().width);
}

// Brings the start of the diagram into view, if the diagram is larger than the viewport.
function scrollToFirstNode() {
  const node = getImage().querySelector("[data-node]").getBoundingClientRect();
  const frame = viewport.getBoundingClientRect();
  viewport.scrollBy(
    node.x + node.width / 2 - frame.x - frame.width / 2,
    node.y + node.height / 2 - frame.y - frame.height / 2,
  );
}

function showCheckedView() {
  const { level, labels } = Object.fromEntries(new FormData(toolbar));
  for (const element of section.querySelectorAll("[data-level]")) {
    element.hidden = element.dataset.level !== level || element.dataset.labels !== labels;
  }
  selectNode(null);
  scrollToFirstNode();
}

// Highlights a node with its transitions and fills the panel; null clears the selection.
function selectNode(name) {
  const template = getView().querySelector(`template[data-name="${name}"]`);
  viewport.classList.toggle("has-selection", Boolean(template));
  for (const node of viewport.querySelectorAll("[data-node][role]")) {
    node.ariaPressed = String(node.dataset.node === name);
  }
  for (const edge of viewport.querySelectorAll("[data-edge]")) {
    const [tail, head] = edge.dataset.edge.split("-");
    edge.classList.toggle("incident", tail === name || head === name);
  }
  legend.hidden = Boolean(template);
  selection.replaceChildren(template?.content.cloneNode(true) ?? "");
  if (template?.dataset.firstState) showState(template.dataset.firstState);
}

function showState(state) {
  const card = document.getElementById(`state-${state}`).cloneNode(true);
  card.removeAttribute("id");
  card.querySelector("details").open = true;
  selection.querySelector(".card").replaceChildren(card);
  for (const button of selection.querySelectorAll("button[data-state]")) {
    button.ariaPressed = String(button.dataset.state === state);
  }
}

function addMouseControls() {
  let distance = 0;
  viewport.addEventListener("pointerdown", () => (distance = 0));
  viewport.addEventListener("pointermove", (event) => {
    if (event.pointerType !== "mouse" || event.buttons !== 1) return;
    distance += Math.hypot(event.movementX, event.movementY);
    viewport.scrollBy(-event.movementX, -event.movementY);
  });
  viewport.addEventListener("click", (event) => {
    if (distance > MAX_CLICK_DISTANCE_PIXELS) return;
    selectNode(event.target.closest("[data-node]")?.dataset.node ?? null);
  });
  // A touchpad's pinch arrives as a wheel event with the control key.
  viewport.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomBy(Math.exp(-ZOOM_PER_WHEEL_PIXEL * event.deltaY), event);
  }, { passive: false });
}

// One finger scrolls natively, and two zoom.
function addTouchControls() {
  let previousSpan;
  const measureSpan = ([a, b]) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  viewport.addEventListener("touchstart", ({ touches }) => {
    if (touches.length === 2) previousSpan = measureSpan(touches);
  }, { passive: true });
  viewport.addEventListener("touchmove", (event) => {
    if (event.touches.length !== 2) return;
    event.preventDefault();
    const [a, b] = event.touches;
    const span = measureSpan(event.touches);
    zoomBy(span / previousSpan, { x: (a.clientX + b.clientX) / 2, y: (a.clientY + b.clientY) / 2 });
    previousSpan = span;
  }, { passive: false });
}

function addKeyboardControls() {
  viewport.addEventListener("keydown", (event) => {
    const selectFocusedNode = () => selectNode(event.target.dataset.node ?? null);
    const action = {
      "+": () => zoomBy(ZOOM_STEP),
      "=": () => zoomBy(ZOOM_STEP),
      "-": () => zoomBy(1 / ZOOM_STEP),
      0: fitDiagram,
      ArrowLeft: () => viewport.scrollBy(-PAN_STEP_PIXELS, 0),
      ArrowRight: () => viewport.scrollBy(PAN_STEP_PIXELS, 0),
      ArrowUp: () => viewport.scrollBy(0, -PAN_STEP_PIXELS),
      ArrowDown: () => viewport.scrollBy(0, PAN_STEP_PIXELS),
      Enter: selectFocusedNode,
      " ": selectFocusedNode,
      Escape: () => selectNode(null),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}

for (const template of viewport.querySelectorAll("template")) {
  for (const node of template.parentNode.querySelectorAll(`[data-node="${template.dataset.name}"]`)) {
    Object.assign(node, { role: "button", tabIndex: 0, ariaLabel: template.dataset.text });
  }
}
toolbar.addEventListener("change", showCheckedView);
toolbar.elements.zoomIn.addEventListener("click", () => zoomBy(ZOOM_STEP));
toolbar.elements.zoomOut.addEventListener("click", () => zoomBy(1 / ZOOM_STEP));
toolbar.elements.fit.addEventListener("click", fitDiagram);
selection.addEventListener("click", (event) => {
  const target = event.target.closest("[data-state]");
  if (!target) return;
  event.preventDefault();
  showState(target.dataset.state);
});
addMouseControls();
addTouchControls();
addKeyboardControls();
document.body.classList.add("scripted");
showCheckedView();
