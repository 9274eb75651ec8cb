// The mouse, the pen and fingers.

const PEN_ERASER_BUTTON = 5;

/** Turns pointers into strokes, and into moves of the stage. Without a `newStroke`, they pan. */
class Gestures {
  pointers = new Map();
  stroke = null;
  hover = null; // The latest event of a mouse or a pen over the canvas.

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
    listen("pointerleave", this.leave);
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
    const brush = paints && this.newStroke(erases);
    this.stroke = brush ? { ...brush, points: [this.stage.toImage(event)] } : null;
    return true;
  }

  drag(event) {
    this.hover = event.pointerType === "touch" ? null : event;
    if (!this.pointers.has(event.pointerId)) return true;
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

  leave() {
    this.hover = null;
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
