// The browser's half of the widget. It draws each stroke at once, sends it to the kernel, and
// keeps drawing it until a picture comes back that includes it.

const MARKUP = `
  <div class="gridcrf-bar" data-part="classes" role="group" aria-label="Class"></div>
  <div class="gridcrf-bar">
    <label>Brush <input data-part="brush" type="range" min="1" max="40" value="5"></label>
    <button data-do="undo">Undo</button>
    <button data-do="redo">Redo</button>
    <button data-do="clear">Clear</button>
    <button data-zoom="0.5" aria-label="Zoom out">&minus;</button>
    <button data-zoom="2" aria-label="Zoom in">+</button>
    <button data-zoom="0">Fit</button>
    <select data-part="view" aria-label="View">
      <option value="overlay">Overlay</option>
      <option value="uncertainty">Uncertainty</option>
      <option value="cutout">Cut-out</option>
      <option value="photo">Photo</option>
    </select>
  </div>
  <canvas data-part="canvas" aria-label="The picture to paint on"></canvas>
  <div data-part="status" role="status"></div>`;
const HINT = "Drag to paint. Pinch or Ctrl+wheel to zoom. Pan with two fingers or the right button.";
const ERASER = { label: 0, name: "Eraser", colour: "#ffffff" };
const PEN_ERASER_BUTTON = 5;
const MOST_WIDTH = 720;
const MOST_HEIGHT = 540;
const MOST_PIXEL_SIZE = 64;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** A canvas that shows part of the image. In the image, pixel (i, j) covers (i, j) to (i+1, j+1). */
class Stage {
  constructor(canvas, [height, width]) {
    Object.assign(this, { canvas, height, width, zoom: 1, top: 0, left: 0, picture: null });
    this.fit = Math.min(MOST_WIDTH / width, MOST_HEIGHT / height);
    canvas.style.width = `${Math.max(width * this.fit, 1)}px`;
    canvas.width = Math.ceil(width * this.fit * devicePixelRatio);
    canvas.height = Math.ceil(height * this.fit * devicePixelRatio);
  }

  /** Screen pixels for each of the image's. A narrow page shrinks the canvas. */
  get scale() {
    return (this.zoom * this.canvas.getBoundingClientRect().width) / this.width;
  }

  toImage({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    return [
      this.top + (((clientY - box.top) / box.height) * this.height) / this.zoom,
      this.left + (((clientX - box.left) / box.width) * this.width) / this.zoom,
    ];
  }

  /** Zoom by `factor`, and carry what lay under the screen's point `from` to the point `to`. */
  move(factor, from, to = from) {
    const [row, column] = this.toImage(from);
    this.zoom = clamp(this.zoom * factor, 1, Math.max(MOST_PIXEL_SIZE / this.fit, 1));
    const [rowNow, columnNow] = this.toImage(to);
    const hidden = 1 - 1 / this.zoom;
    this.top = clamp(this.top + row - rowNow, 0, this.height * hidden);
    this.left = clamp(this.left + column - columnNow, 0, this.width * hidden);
  }

  zoomOnMiddle(factor) {
    const { x, y, width, height } = this.canvas.getBoundingClientRect();
    this.move(factor, { clientX: x + width / 2, clientY: y + height / 2 });
  }

  draw(strokes) {
    const pen = this.canvas.getContext("2d");
    const across = (this.zoom * this.canvas.width) / this.width;
    const down = (this.zoom * this.canvas.height) / this.height;
    pen.setTransform(across, 0, 0, down, -this.left * across, -this.top * down);
    if (this.picture) {
      pen.imageSmoothingEnabled = across * this.width < 4 * this.picture.width;
      pen.drawImage(this.picture, 0, 0, this.width, this.height);
    }
    pen.lineCap = pen.lineJoin = "round";
    for (const { points, radius, colour } of strokes) {
      Object.assign(pen, { strokeStyle: colour, lineWidth: 2 * radius });
      pen.beginPath();
      for (const [row, column] of [points[0], ...points]) pen.lineTo(column, row);
      pen.stroke();
    }
  }
}

/** Turns a mouse, a pen or fingers into strokes, and into moves of the stage. */
class Gestures {
  pointers = new Map();
  stroke = null;

  constructor(stage, { newStroke, onStroke, onChange }) {
    Object.assign(this, { stage, newStroke, onStroke });
    const listen = (type, handle) =>
      stage.canvas.addEventListener(type, (event) => handle.call(this, event) && onChange(), {
        passive: false,
      });
    listen("pointerdown", this.press);
    listen("pointermove", this.drag);
    listen("pointerup", this.release);
    listen("pointercancel", this.release);
    listen("wheel", this.turnWheel);
    listen("contextmenu", (event) => {
      event.preventDefault();
      event.stopPropagation(); // JupyterLab has a menu of its own.
    });
  }

  press(event) {
    const isPen = ({ pointerType }) => pointerType === "pen";
    // A hand that rests beside a pen is no gesture, whichever came down first.
    if (isPen(event)) this.pointers.clear();
    if ([...this.pointers.values()].some(isPen)) return false;
    event.preventDefault();
    this.stage.canvas.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, event);
    const erases = event.button === PEN_ERASER_BUTTON;
    const paints = this.pointers.size === 1 && (event.button === 0 || erases);
    this.stroke = paints ? { ...this.newStroke(erases), points: [this.stage.toImage(event)] } : null;
    return true;
  }

  drag(event) {
    if (!this.pointers.has(event.pointerId)) return false;
    const before = this.grip();
    this.pointers.set(event.pointerId, event);
    if (this.stroke) {
      const skipped = event.getCoalescedEvents?.() ?? [];
      this.stroke.points.push(...[...skipped, event].map((each) => this.stage.toImage(each)));
    } else {
      const after = this.grip();
      this.stage.move(before.span ? after.span / before.span : 1, before, after);
    }
    return true;
  }

  release(event) {
    if (!this.pointers.delete(event.pointerId)) return false;
    if (this.stroke && event.type === "pointerup") this.onStroke(this.stroke);
    this.stroke = null;
    return true;
  }

  /** The plain wheel is left to scroll the notebook. A trackpad's pinch comes as Ctrl+wheel. */
  turnWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return false;
    event.preventDefault();
    this.stage.move(2 ** clamp(-event.deltaY / 100, -0.5, 0.5), event);
    return true;
  }

  /** The middle of the pointers that are down, and how far apart they are. */
  grip() {
    const [a, b = a] = this.pointers.values();
    return {
      clientX: (a.clientX + b.clientX) / 2,
      clientY: (a.clientY + b.clientY) / 2,
      span: Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY),
    };
  }
}

function render({ model, el }) {
  el.classList.add("gridcrf-painter");
  el.innerHTML = MARKUP;
  const part = (name) => el.querySelector(`[data-part=${name}]`);
  const stage = new Stage(part("canvas"), model.get("_shape"));
  let chosen = model.get("_classes")[0];
  let waiting = []; // Commands that the picture does not include yet.
  let decoding = Promise.resolve();

  const gestures = new Gestures(stage, {
    newStroke(erases) {
      const { label, colour } = erases ? ERASER : chosen;
      return { label, colour, radius: part("brush").valueAsNumber / stage.scale };
    },
    onStroke(stroke) {
      const { label, radius } = stroke;
      const points = stroke.points.map((point) => point.map((place) => place - 0.5));
      send({ do: label ? "paint" : "erase", points, label, radius }, stroke);
    },
    onChange: redraw,
  });

  function send(command, stroke) {
    const id = Math.random().toString(36); // Several views may share one model.
    waiting.push({ id, stroke });
    model.send({ ...command, id });
    redraw();
  }

  function redraw() {
    stage.draw([...waiting.map(({ stroke }) => stroke), gestures.stroke].filter(Boolean));
    const error = model.get("_error");
    const status = waiting.length ? "Solving\u2026" : error ? `Error: ${error}` : HINT;
    if (part("status").textContent !== status) part("status").textContent = status;
  }

  function showClasses() {
    const buttons = [...model.get("_classes"), ERASER].map((each) => {
      const button = document.createElement("button");
      button.textContent = each.name;
      button.style.setProperty("--colour", each.colour);
      button.setAttribute("aria-pressed", each.label === chosen.label);
      button.onclick = () => {
        chosen = each;
        for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      };
      return button;
    });
    part("classes").replaceChildren(...buttons);
  }

  function showPicture() {
    const [png, answered] = [model.get("_picture"), model.get("_answered")];
    part("view").value = model.get("_view");
    decoding = decoding.then(async () => {
      const picture = await createImageBitmap(new Blob([png], { type: "image/png" }));
      stage.picture?.close();
      stage.picture = picture;
      waiting = waiting.slice(waiting.findIndex(({ id }) => id === answered) + 1);
      redraw();
    });
  }

  for (const button of el.querySelectorAll("[data-do]")) {
    button.onclick = () => send({ do: button.dataset.do });
  }
  for (const button of el.querySelectorAll("[data-zoom]")) {
    button.onclick = () => {
      stage.zoomOnMiddle(Number(button.dataset.zoom));
      redraw();
    };
  }
  part("view").onchange = () => send({ do: "show", view: part("view").value });
  model.on("change:_classes", showClasses);
  model.on("change:_picture", showPicture);
  model.on("change:_answered", showPicture);
  showClasses();
  showPicture();
}

export default { render };
