// The canvas. It zooms and pans by itself, and shows the kernel's frames where they belong.

const LEAST_HEIGHT = 320;
const MOST_HEIGHT = 560;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/**
 * The image's place (`top`, `left`) is at the canvas's corner, and one of its pixels is `zoom` CSS
 * pixels wide. Points are [row, column], and pixel (i, j) covers (i, j) to (i + 1, j + 1).
 */
class Stage {
  top = 0;
  left = 0;
  zoom = 0;
  size = [1, 1];
  ratio = 1; // Pixels of the canvas across a CSS pixel.
  overview = null; // A picture of the whole image.
  frame = null; // A sharp picture, and the viewport that it was drawn for.

  constructor(canvas, { shape, maxZoom, backdrop }) {
    Object.assign(this, { canvas, shape, maxZoom, backdrop });
  }

  get fittingZoom() {
    return Math.min(this.size[0] / this.shape[0], this.size[1] / this.shape[1]);
  }

  /** What to ask the kernel for, in the canvas's own pixels. */
  get viewport() {
    return [this.canvas.height, this.canvas.width, this.top, this.left, this.zoom * this.ratio];
  }

  /** Take the width that the page gives. An image that was wholly in view stays so. */
  resize() {
    const wasFitted = this.zoom <= this.fittingZoom;
    const width = Math.max(this.canvas.clientWidth, 1);
    const natural = Math.round((width * this.shape[0]) / this.shape[1]);
    this.size = [clamp(natural, LEAST_HEIGHT, MOST_HEIGHT), width];
    this.ratio = Math.min(devicePixelRatio, 2);
    this.canvas.style.height = `${this.size[0]}px`;
    [this.canvas.height, this.canvas.width] = this.size.map((side) => Math.ceil(side * this.ratio));
    this.zoomOnMiddle(wasFitted ? 0 : 1);
  }

  toImage({ clientX, clientY }) {
    const { top, left } = this.canvas.getBoundingClientRect();
    return [this.top + (clientY - top) / this.zoom, this.left + (clientX - left) / this.zoom];
  }

  /** Zoom by `factor`, and carry what lay under the screen's point `from` to the point `to`. */
  move(factor, from, to = from) {
    this.zoom ||= this.fittingZoom;
    const held = this.toImage(from);
    this.zoom = Math.max(Math.min(this.zoom * factor, this.maxZoom), this.fittingZoom);
    const now = this.toImage(to);
    // Along each axis, the image fills the canvas if it is large enough, or else is centred.
    [this.top, this.left] = [this.top, this.left].map((start, axis) => {
      const hidden = this.shape[axis] - this.size[axis] / this.zoom;
      return hidden > 0 ? clamp(start + held[axis] - now[axis], 0, hidden) : hidden / 2;
    });
  }

  zoomOnMiddle(factor) {
    const { x, y, width, height } = this.canvas.getBoundingClientRect();
    this.move(factor, { clientX: x + width / 2, clientY: y + height / 2 });
  }

  /** `strokes` are those that no frame shows yet. `ring` is the brush's place and radius. */
  draw(strokes, ring) {
    const pen = this.canvas.getContext("2d");
    const scale = this.zoom * this.ratio;
    pen.resetTransform();
    pen.fillStyle = `rgb(${this.backdrop} ${this.backdrop} ${this.backdrop})`;
    pen.fillRect(0, 0, this.canvas.width, this.canvas.height);
    pen.setTransform(scale, 0, 0, scale, -this.left * scale, -this.top * scale);
    pen.imageSmoothingEnabled = true;
    if (this.overview) pen.drawImage(this.overview, 0, 0, this.shape[1], this.shape[0]);
    if (this.frame) {
      const [height, width, top, left, zoom] = this.frame.viewport;
      pen.imageSmoothingEnabled = zoom > scale;
      pen.drawImage(this.frame.picture, left, top, width / zoom, height / zoom);
    }
    pen.lineCap = pen.lineJoin = "round";
    for (const { points, radius, colour } of strokes) {
      Object.assign(pen, { strokeStyle: colour, lineWidth: 2 * radius });
      pen.beginPath();
      for (const [row, column] of [points[0], ...points]) pen.lineTo(column, row);
      pen.stroke();
    }
    if (ring) {
      pen.beginPath();
      pen.arc(ring.point[1], ring.point[0], Math.max(ring.radius, 2 / this.zoom), 0, 2 * Math.PI);
      for (const [strokeStyle, width] of [["black", 3], ["white", 1]]) {
        Object.assign(pen, { strokeStyle, lineWidth: width / this.zoom }).stroke();
      }
    }
  }
}
