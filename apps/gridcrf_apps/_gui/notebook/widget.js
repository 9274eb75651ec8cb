// The browser's half of the widget: its controls, its keys and its status line.

const MARKUP = `
  <div class="gridcrf-bar" data-part="classes" role="group" aria-label="Class"></div>
  <div class="gridcrf-bar">
    <label>Brush <input data-part="brush" type="range" min="1" max="80" value="10"></label>
    <output data-part="size"></output>
    <button data-do="undo" title="Ctrl+Z">Undo</button>
    <button data-do="redo" title="Ctrl+Y">Redo</button>
    <button data-do="clear">Clear</button>
    <button data-part="download">Download strokes</button>
  </div>
  <div class="gridcrf-bar">
    <select data-part="view" aria-label="View"></select>
    <label>Contrast <input data-part="contrast" type="range" min="0"></label>
    <button data-zoom="0.5" aria-label="Zoom out">&minus;</button>
    <button data-zoom="2" aria-label="Zoom in" title="Or pinch, or use Ctrl and the wheel">+</button>
    <button data-zoom="0">Fit</button>
    <output data-part="zoom"></output>
  </div>
  <canvas data-part="canvas" aria-label="The picture to paint on"></canvas>
  <div class="gridcrf-bar">
    <button data-do="cancel" title="Esc">Cancel</button>
    <span data-part="status" role="status"></span>
  </div>
  <style data-part="style"></style>`;
const ERASER = { label: 0, name: "Eraser", colour: "#ffffff" };
const PAN = { label: null, name: "Pan" };
const PATIENCE_MS = 300; // Shorter waits go unmentioned, or the status line would flicker.
const SILENT =
  "The kernel does not answer: it is busy with a cell, or it is gone. " +
  "If it was restarted, download your strokes before you run this cell again.";
const NOT_RUN = "This cell was not run again, so your strokes stay. Click the next cell to go on.";

class PainterView {
  notice = null; // A message of the browser's own, until the next command.
  isSlow = false;

  constructor(model, el) {
    Object.assign(this, { model, el, constants: model.get("_constants") });
    el.classList.add("gridcrf-painter");
    el.tabIndex = -1;
    el.innerHTML = MARKUP;
    this.part("style").textContent = `.${this.constants.still} { display: none !important; }`;
    this.chosen = this.state.classes[0];
    this.stage = new Stage(this.part("canvas"), this.constants);
    this.kernel = new Kernel(model, {
      onAnswer: ({ viewport }, picture) => {
        this.stage.frame?.picture.close();
        this.stage.frame = { viewport, picture };
      },
      onChange: () => this.update(),
    });
    this.gestures = new Gestures(this.stage, {
      newStroke: (erases) => this.brush(erases ? ERASER : this.chosen),
      onStroke: (stroke) => this.paint(stroke),
      onChange: () => this.update(),
    });
    this.connectControls();
    model.on("change:_state", () => this.showState());
    model.on("change:_overview", () => this.showOverview());
    this.showState();
    this.showOverview();
  }

  get state() {
    return this.model.get("_state");
  }

  part(name) {
    return this.el.querySelector(`[data-part=${name}]`);
  }

  connectControls() {
    const { el, constants } = this;
    for (const button of el.querySelectorAll("[data-do]")) {
      button.onclick = () => this.request({ do: button.dataset.do });
    }
    for (const button of el.querySelectorAll("[data-zoom]")) {
      button.onclick = () => this.zoom(Number(button.dataset.zoom));
    }
    const views = Object.entries(constants.views).map(([view, name]) => new Option(name, view));
    this.part("view").append(...views);
    this.part("view").onchange = this.part("brush").oninput = () => this.update();
    this.part("contrast").max = constants.contrasts.length - 1;
    this.part("contrast").onchange = ({ target }) =>
      this.request({ do: "contrast", contrast: constants.contrasts[target.valueAsNumber] });
    this.part("download").onclick = () => this.download();
    // With the focus here, the keys that follow a stroke or a click do not reach the notebook.
    const focus = () => el.focus({ preventScroll: true });
    this.part("canvas").addEventListener("pointerdown", focus);
    el.addEventListener("click", (event) => event.target.closest("button") && focus());
    // Learn of a lost kernel before a stroke is wasted on it.
    el.onpointerenter = () => this.kernel.waiting.length || this.request();
  }

  brush({ label, colour }) {
    const radius = this.part("brush").valueAsNumber / 2 / this.stage.zoom;
    return label === null ? null : { label, colour, radius };
  }

  paint(stroke) {
    const { label, radius } = stroke;
    const points = stroke.points.map((point) => point.map((place) => place - 0.5));
    this.request({ do: label ? "paint" : "erase", points, label, radius }, stroke);
  }

  zoom(factor) {
    this.stage.zoomOnMiddle(factor);
    this.update();
  }

  download() {
    const png = new Blob([this.model.get("_strokes")], { type: "image/png" });
    const href = URL.createObjectURL(png);
    Object.assign(document.createElement("a"), { href, download: "strokes.png" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  /** The notebook would take Ctrl+Z for its code, Shift+Enter for this cell, and X to cut it. */
  typed(event) {
    if (!this.el.contains(event.composedPath()[0])) return;
    const [key, hasControl] = [event.key.toLowerCase(), event.ctrlKey || event.metaKey];
    if (hasControl && !["z", "y", "enter"].includes(key)) return;
    event.stopPropagation();
    if (key === "enter" && (event.shiftKey || event.altKey || hasControl)) {
      this.notice = NOT_RUN;
    } else if (key === "z" || key === "y") {
      this.request({ do: key === "y" || event.shiftKey ? "redo" : "undo" });
    } else if (key === "escape") {
      if (!this.gestures.stroke) this.request({ do: "cancel" });
      this.gestures.stroke = null;
    } else {
      return;
    }
    event.preventDefault();
    this.update();
  }

  /** What the next frame should show. */
  get wanted() {
    return { viewport: this.stage.viewport, view: this.part("view").value };
  }

  /** Ask for a frame, after any `command`. */
  request(command = {}, stroke = null) {
    if (!this.stage.zoom) return; // The page has not laid the canvas out yet.
    if (command.do) this.notice = null;
    this.asked = JSON.stringify([this.wanted, this.state.revision]);
    this.kernel.send({ ...command, ...this.wanted }, { stroke });
    this.draw();
  }

  /** Draw, and ask for a frame if the last one is out of date and no other is on its way. */
  update() {
    const isOutdated = this.asked !== JSON.stringify([this.wanted, this.state.revision]);
    if (isOutdated && !this.kernel.waiting.length) this.request();
    else if (this.stage.zoom) this.draw();
  }

  draw() {
    const { stage, gestures, kernel, state } = this;
    const brush = gestures.hover && this.brush(this.chosen);
    stage.draw(
      [...kernel.waiting.map(({ stroke }) => stroke), gestures.stroke].filter(Boolean),
      brush && { point: stage.toImage(gestures.hover), radius: brush.radius },
    );
    stage.canvas.style.cursor = this.chosen === PAN ? "grab" : "crosshair";
    this.part("size").value = `${this.part("brush").value} px`;
    this.part("zoom").value = `${Math.round(100 * stage.zoom)}%`;

    const activity = !kernel.isSilent && this.isSlow && state.activity;
    const [text, isError] = kernel.isSilent
      ? [SILENT, true]
      : this.notice || activity
        ? [this.notice || activity, false]
        : state.statuses[this.part("view").value];
    if (this.part("status").textContent !== text) this.part("status").textContent = text;
    this.part("status").classList.toggle("gridcrf-error", isError);
    this.el.querySelector("[data-do=cancel]").hidden = !activity;
    this.el.ariaBusy = Boolean(kernel.waiting.length || state.activity);
  }

  showState() {
    const { state } = this;
    for (const command of ["undo", "redo", "clear"]) {
      this.el.querySelector(`[data-do=${command}]`).ariaDisabled = !state[command];
    }
    if (this.contrast !== state.contrast) {
      this.contrast = state.contrast;
      this.part("contrast").value = this.constants.contrasts.indexOf(state.contrast);
    }
    if (this.classes !== JSON.stringify(state.classes)) {
      this.classes = JSON.stringify(state.classes);
      this.showClasses();
    }
    if (!state.activity) {
      clearTimeout(this.patience);
      this.patience = this.isSlow = false;
    }
    if (state.activity && !this.patience) {
      this.patience = setTimeout(() => {
        this.isSlow = true;
        this.update();
      }, PATIENCE_MS);
    }
    this.update();
  }

  showClasses() {
    const buttons = [...this.state.classes, ERASER, PAN].map((each) => {
      const button = document.createElement("button");
      button.textContent = each.name;
      if (each.label) button.style.setProperty("--colour", each.colour);
      button.ariaPressed = each.label === this.chosen.label;
      button.onclick = () => {
        this.chosen = each;
        for (const other of buttons) other.ariaPressed = other === button;
        this.update();
      };
      return button;
    });
    this.part("classes").replaceChildren(...buttons);
  }

  async showOverview() {
    const jpeg = this.model.get("_overview");
    if (!jpeg?.byteLength) return;
    this.stage.overview = await createImageBitmap(new Blob([jpeg], { type: "image/jpeg" }));
    this.update();
  }
}

function render({ model, el }) {
  const view = new PainterView(model, el);
  const resizing = new ResizeObserver(() => {
    if (!el.clientWidth || view.stage.canvas.clientWidth === view.stage.size[1]) return;
    view.stage.resize();
    view.update();
  });
  resizing.observe(el);
  // On the window and in the capturing phase, to come before the notebook's own shortcuts.
  const typed = (event) => view.typed(event);
  window.addEventListener("keydown", typed, true);
  return () => {
    resizing.disconnect();
    window.removeEventListener("keydown", typed, true);
  };
}

export default { render };
