// The image: zoomed by wheel, pinch and buttons, moved by dragging, and drawn on.

class Viewer {
  static MOST_ZOOM = 16;
  static LEAST_DRAG = 8; // screen pixels; a shorter drag is a click

  #pen = null;
  #pressesSinceStroke = 0;
  #zoom = 1;
  #centre = [0.5, 0.5];
  #aspect = 1;
  #pointers = new Map();
  #stroke = null;
  #grip = null; // what the pointers took hold of

  constructor(stage, frame) {
    this.stage = stage;
    this.frame = frame;
    new ResizeObserver(() => this.#place()).observe(stage);
    stage.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    // Else Chromium takes a quick drag for a fling, and swallows the next tap to stop it.
    stage.addEventListener("touchmove", (event) => event.preventDefault(), { passive: false });
    stage.onpointerdown = (event) => this.#press(event);
    stage.onpointermove = (event) => this.#drag(event);
    stage.onpointerup = stage.onpointercancel = (event) => this.#release(event);
    stage.ondblclick = (event) => {
      if (this.#pressesSinceStroke < 2) return;
      if (this.#zoom > 1) this.fit();
      else this.zoomBy(3, [event.clientX, event.clientY]);
    };
  }

  // A pen gets each drag and click as shares of the image's width and height. With none, drags pan.
  setPen(pen) {
    this.#dropStroke();
    this.#pen = pen;
    this.stage.classList.toggle("drawing", pen !== null);
  }

  show(url, [width, height]) {
    this.#dropStroke();
    this.frame.querySelector("img").src = url;
    this.#aspect = width / height;
    this.fit();
  }

  fit() {
    this.#zoom = 1;
    this.#place();
  }

  // The part of the image that is at `spot` on the screen stays there.
  zoomBy(factor, spot = this.#middle()) {
    this.#hold(this.#shares(spot), spot, this.#zoom * factor);
  }

  // Put a part of the image at a spot on the screen.
  #hold(shares, spot, zoom) {
    this.#zoom = Math.min(Math.max(zoom, 1), Viewer.MOST_ZOOM);
    const size = this.#size();
    const middle = this.#middle();
    this.#centre = shares.map((at, axis) => at + (middle[axis] - spot[axis]) / size[axis]);
    this.#place();
  }

  #size() {
    const width = this.#zoom * Math.min(this.stage.clientWidth, this.stage.clientHeight * this.#aspect);
    return [width, width / this.#aspect];
  }

  #middle() {
    const { left, top, width, height } = this.stage.getBoundingClientRect();
    return [left + width / 2, top + height / 2];
  }

  #place() {
    const room = [this.stage.clientWidth, this.stage.clientHeight];
    const size = this.#size();
    if (!size[0]) return;
    this.#centre = this.#centre.map((at, axis) => {
      const margin = Math.min(room[axis] / size[axis] / 2, 0.5);
      return Math.min(Math.max(at, margin), 1 - margin);
    });
    const [left, top] = size.map((length, axis) => room[axis] / 2 - this.#centre[axis] * length);
    this.frame.style.cssText = `left: ${left}px; top: ${top}px; width: ${size[0]}px; height: ${size[1]}px`;
  }

  #shares([x, y]) {
    const { left, top, width, height } = this.frame.getBoundingClientRect();
    return [(x - left) / width, (y - top) / height];
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = Math.min(Math.max(event.deltaY, -120), 120);
    this.zoomBy(2 ** (-pixels / (event.ctrlKey ? 80 : 240)), [event.clientX, event.clientY]);
  }

  #press(event) {
    if (event.button > 1) return;
    const spot = [event.clientX, event.clientY];
    this.stage.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, spot);
    this.#takeGrip();
    this.#dropStroke(); // a second finger means a pinch
    const draws = this.#pen && this.#pointers.size === 1 && event.button === 0 && !event.shiftKey;
    this.#pressesSinceStroke = draws ? 0 : this.#pressesSinceStroke + 1;
    if (draws) this.#stroke = { spot, from: this.#shares(spot) };
  }

  #drag(event) {
    if (!this.#pointers.has(event.pointerId)) return;
    const spot = [event.clientX, event.clientY];
    this.#pointers.set(event.pointerId, spot);
    if (this.#stroke) return this.#pen.preview(this.#corners(spot));
    const { middle, span } = this.#fingers();
    const { shares, zoom, firstSpan } = this.#grip;
    this.#hold(shares, middle, firstSpan ? (zoom * span) / firstSpan : this.#zoom);
  }

  #release(event) {
    const spot = [event.clientX, event.clientY];
    const corners = this.#stroke && event.type === "pointerup" && this.#corners(spot);
    this.#pointers.delete(event.pointerId);
    this.#takeGrip();
    this.#dropStroke();
    if (corners) this.#pen.draw(corners, spot);
  }

  // One corner for a click, and two for a drag.
  #corners(spot) {
    const { spot: start, from } = this.#stroke;
    return distance(start, spot) < Viewer.LEAST_DRAG ? [from] : [from, this.#shares(spot)];
  }

  #dropStroke() {
    if (this.#stroke) this.#pen.preview(null);
    this.#stroke = null;
  }

  #takeGrip() {
    if (!this.#pointers.size) return;
    const { middle, span } = this.#fingers();
    this.#grip = { shares: this.#shares(middle), zoom: this.#zoom, firstSpan: span };
  }

  #fingers() {
    const [first, second = first] = this.#pointers.values();
    return { middle: first.map((at, axis) => (at + second[axis]) / 2), span: distance(first, second) };
  }
}

function distance([x0, y0], [x1, y1]) {
  return Math.hypot(x1 - x0, y1 - y0);
}
