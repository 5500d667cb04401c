// Draws the panes of a report. A pane is described by:
//   size, layer   the image's width and height, and the picture of it; `extent` overrides `size` for panning
//   dim           how much the picture is darkened, so that marks stand out
//   dots          tie points: xy, errors, palette and shades, and optionally vectors
//   crosses       rejected matches
//   cells         a grid of counts, with palette and shades
//   tint          a layer over the picture
//   outlines      named polylines
//   pairs         two layers each, with names and a box to focus on, to compare
// Points have pixel centres at whole numbers; boxes are measured from the image's edge.
"use strict";

const INK = "#14161b", RED = "#ff3c32";
const MAX_ZOOM = 40, REACH = 14, BLINK_MS = 500;
const pictures = [...document.querySelectorAll("#pictures img")];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

class Pane {
  constructor(canvas, description) {
    Object.assign(this, description);
    this.size = this.extent ?? this.size;
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
    this.section = canvas.closest("section");
    this.home = [0, 0, ...this.size];
    this.zoom = 1; // relative to showing all of `home`
    this.centre = this.size.map((length) => length / 2);
    this.chosen = -1;
    this.addButtons();
    this.listen();
  }

  get scale() {
    return this.zoom * Math.min(this.width / this.home[2], this.height / this.home[3]);
  }

  toScreen([x, y], shift = 0.5) {
    const scale = this.scale;
    return [(x + shift - this.centre[0]) * scale + this.width / 2, (y + shift - this.centre[1]) * scale + this.height / 2];
  }

  toImage([x, y]) {
    return [(x - this.width / 2) / this.scale + this.centre[0], (y - this.height / 2) / this.scale + this.centre[1]];
  }

  // Moves the view, keeping the image on the screen.
  show(centre, zoom) {
    const base = this.scale / this.zoom, whole = Math.min(this.width / this.size[0], this.height / this.size[1]);
    this.zoom = clamp(zoom, whole / base, Math.max(MAX_ZOOM / base, 1));
    this.centre = [this.width, this.height].map((room, k) => {
      const half = Math.min(room / this.scale, this.size[k]) / 2, slack = this.zoom > 1 && this.partner ? half : 0;
      return clamp(centre[k], half - slack, this.size[k] - half + slack);
    });
    this.redraw();
  }

  move(centre, zoom) {
    this.show(centre, zoom);
    this.partner?.follow(this);
  }

  fit() {
    const [left, top, width, height] = this.home;
    this.move([left + width / 2, top + height / 2], 1);
  }

  zoomBy(factor, at = [this.width / 2, this.height / 2]) {
    const fixed = this.toImage(at), centre = this.centre, before = this.zoom;
    this.show(centre, before * factor);
    this.move(fixed.map((value, k) => value + ((centre[k] - value) * before) / this.zoom), this.zoom);
  }

  panBy(dx, dy) {
    this.move([this.centre[0] - dx / this.scale, this.centre[1] - dy / this.scale], this.zoom);
  }

  // Shows what the other image shows, by the similarity that fits the tie points nearest to its centre.
  follow(leader) {
    if (leader.zoom <= 1) return this.show(this.size.map((length) => length / 2), 1);
    const from = leader.dots.xy, to = this.dots.xy, at = leader.centre.map((value) => value - 0.5);
    const gaps = from.map(([x, y]) => Math.hypot(x - at[0], y - at[1]));
    const near = [...gaps.keys()].sort((i, j) => gaps[i] - gaps[j]).slice(0, 16);
    const mean = (points) => [0, 1].map((k) => near.reduce((sum, i) => sum + points[i][k], 0) / near.length);
    const p = mean(from), q = mean(to);
    let a = 0, b = 0, norm = 0;
    for (const i of near) {
      const x = from[i][0] - p[0], y = from[i][1] - p[1], u = to[i][0] - q[0], v = to[i][1] - q[1];
      a += x * u + y * v;
      b += x * v - y * u;
      norm += x * x + y * y;
    }
    if (!norm || !(a || b)) return;
    const x = (at[0] - p[0]) / norm, y = (at[1] - p[1]) / norm, scale = (leader.scale * norm) / Math.hypot(a, b);
    this.show([q[0] + a * x - b * y + 0.5, q[1] + b * x + a * y + 0.5], (this.zoom * scale) / this.scale);
  }

  addButtons() {
    const bar = Object.assign(document.createElement("div"), { className: "zoom" });
    const actions = [["+", "Zoom in", () => this.zoomBy(2)], ["−", "Zoom out", () => this.zoomBy(0.5)], ["Fit", "Reset the view", () => this.fit()]];
    for (const [textContent, title, onclick] of actions) {
      bar.append(Object.assign(document.createElement("button"), { textContent, title, ariaLabel: title, onclick }));
    }
    this.readout = document.createElement("output");
    this.canvas.after(bar, this.readout);
  }

  listen() {
    const canvas = this.canvas, pointers = new Map(), place = (event) => [event.offsetX, event.offsetY];
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, place(event));
      this.press(place(event));
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
    canvas.onpointerleave = (event) => event.pointerType === "mouse" && this.choose(-1);
    canvas.onpointermove = (event) => {
      const now = place(event), before = pointers.get(event.pointerId);
      if (!before) return this.hover(now);
      pointers.set(event.pointerId, now);
      const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
      const gap = ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1;
      if (other) this.zoomBy(gap(now) / gap(before), other);
      else this.drag(now, before);
    };
    canvas.ondblclick = (event) => this.zoomBy(event.shiftKey ? 1 / 3 : 3, place(event));
    // Until a picture is clicked, the wheel scrolls the page. A touchpad's pinch arrives with Ctrl.
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && document.activeElement !== canvas) return;
      event.preventDefault();
      const amount = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
      this.zoomBy(2 ** clamp(-amount / 240, -0.5, 0.5), place(event));
    }, { passive: false });
    canvas.onkeydown = (event) => {
      const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
      const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (step) this.panBy(...step);
      else if (factor) this.zoomBy(factor);
      else if (event.key === "0") this.fit();
      else return;
      event.preventDefault();
    };
  }

  press(at) {
    this.hover(at);
  }

  drag(now, before) {
    this.panBy(now[0] - before[0], now[1] - before[1]);
  }

  hover(at) {
    if (!this.shows("dots")) return;
    const [x, y] = this.toImage(at);
    let best = -1, least = REACH / this.scale;
    this.dots.xy.forEach(([u, v], i) => {
      const gap = Math.hypot(u + 0.5 - x, v + 0.5 - y);
      if (gap < least) [best, least] = [i, gap];
    });
    this.choose(best);
  }

  choose(index) {
    if (index === this.chosen) return;
    for (const pane of this.partner ? [this, this.partner] : [this]) {
      const [x, y, error] = index < 0 ? [] : [...pane.dots.xy[index], pane.dots.errors[index]].map((v) => v.toFixed(2));
      pane.chosen = index;
      pane.readout.textContent = index < 0 ? "" : `(${x}, ${y}), residual ${error} px`;
      pane.redraw();
    }
  }

  shows(mark) {
    return this[mark] && (this.section.querySelector(`input[name=${mark}]`)?.checked ?? true);
  }

  resize() {
    const { width, height } = this.canvas.getBoundingClientRect(), first = !this.width;
    if (!width || !height) return;
    Object.assign(this, { width, height });
    this.canvas.width = Math.round(width * devicePixelRatio);
    this.canvas.height = Math.round(height * devicePixelRatio);
    if (first) this.show([0, 1].map((k) => this.home[k] + this.home[k + 2] / 2), 1);
    this.draw();
  }

  redraw() {
    this.pending ||= requestAnimationFrame(() => {
      this.pending = 0;
      this.draw();
    });
  }

  draw() {
    const c = this.context;
    c.setTransform(this.canvas.width / this.width, 0, 0, this.canvas.height / this.height, 0, 0);
    c.clearRect(0, 0, this.width, this.height);
    c.lineCap = c.lineJoin = "round";
    c.font = "12px system-ui, sans-serif";
    c.textBaseline = "middle";
    this.paint();
  }

  paint() {
    this.drawLayer(this.layer, 1 - (this.dim ?? 0));
    if (this.tint) this.drawLayer(this.tint);
    if (this.cells) this.drawCells();
    if (this.shows("outlines")) this.drawOutlines();
    if (this.shows("crosses")) this.drawCrosses();
    if (this.shows("dots")) this.drawDots();
  }

  drawLayer({ picture, box }, opacity = 1, source = pictures[picture]) {
    const c = this.context, width = box[2] * this.scale;
    const least = Math.min(1, (this.partner?.scale || Infinity) / this.scale);
    c.imageSmoothingEnabled = least * width < 6 * source.width; // close up, both images show square pixels
    c.imageSmoothingQuality = "high";
    c.globalAlpha = opacity;
    c.drawImage(source, ...this.toScreen(box, 0), width, box[3] * this.scale);
    c.globalAlpha = 1;
  }

  // Strokes a path over a dark rim, which shows on any background.
  stroke(path, colour, width) {
    for (const [strokeStyle, lineWidth] of [[INK + "a0", width + 1.4], [colour, width]]) {
      Object.assign(this.context, { strokeStyle, lineWidth }).stroke(path);
    }
  }

  label(text, x, y, align = 0.5, colour = "#fff") {
    const c = this.context, width = Math.min(c.measureText(text).width + 14, this.width / 2 - 12), left = x - align * width;
    c.fillStyle = INK + "cc";
    c.beginPath();
    c.roundRect(left, y - 11, width, 22, 5);
    c.fill();
    Object.assign(c, { fillStyle: colour, textAlign: "left" }).fillText(text, left + 7, y + 1, width - 14);
  }

  // The points on the screen, each as x, y and its index.
  visible(points) {
    const placed = points.map((point, i) => [...this.toScreen(point), i]);
    return placed.filter(([x, y]) => x > -30 && y > -30 && x < this.width + 30 && y < this.height + 30);
  }

  drawDots() {
    const { xy, vectors, palette, shades } = this.dots, seen = this.visible(xy);
    // Marks shrink as they crowd, so that they never hide the photograph.
    const size = clamp(0.28 * Math.sqrt((this.width * this.height) / (seen.length + 1)), 2.2, 7);
    const dots = palette.map(() => new Path2D()), lines = palette.map(() => new Path2D());
    const reach = this.scale / this.zoom; // arrows keep their length on the screen, so zooming untangles them
    for (const [x, y, i] of seen) {
      dots[shades[i]].moveTo(x, y);
      dots[shades[i]].lineTo(x + 0.01, y);
      if (!vectors) continue;
      lines[shades[i]].moveTo(x, y);
      lines[shades[i]].lineTo(x + vectors[i][0] * reach, y + vectors[i][1] * reach);
    }
    palette.forEach((colour, k) => {
      if (vectors) this.stroke(lines[k], colour, 0.6 + 0.15 * size);
      this.stroke(dots[k], colour, vectors ? 0.8 * size : size);
    });
    if (this.chosen < 0) return;
    const [x, y] = this.toScreen(xy[this.chosen]), ring = new Path2D();
    ring.arc(x, y, 10, 0, 2 * Math.PI);
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      ring.moveTo(x + 10 * dx, y + 10 * dy);
      ring.lineTo(x + 22 * dx, y + 22 * dy);
    }
    this.stroke(ring, "#fff", 2);
  }

  drawCrosses() {
    const path = new Path2D(), seen = this.visible(this.crosses), arm = clamp(14 / seen.length ** 0.3, 2.2, 6);
    for (const [x, y] of seen) {
      for (const side of [-arm, arm]) {
        path.moveTo(x - arm, y - side);
        path.lineTo(x + arm, y + side);
      }
    }
    this.stroke(path, RED, 1.4);
  }

  drawCells() {
    const { counts, palette, shades } = this.cells, c = this.context;
    const width = (this.size[0] * this.scale) / counts[0].length, height = (this.size[1] * this.scale) / counts.length;
    const [left, top] = this.toScreen([0, 0], 0);
    c.textAlign = "center";
    counts.forEach((line, row) => line.forEach((count, column) => {
      if (!count) return;
      const x = left + column * width, y = top + row * height;
      c.fillStyle = palette[shades[row][column]] + "80";
      c.fillRect(x + 1, y + 1, width - 2, height - 2);
      if (width < 26) return;
      Object.assign(c, { strokeStyle: INK + "90", lineWidth: 3 }).strokeText(count, x + width / 2, y + height / 2);
      Object.assign(c, { fillStyle: "#fff" }).fillText(count, x + width / 2, y + height / 2);
    }));
  }

  drawOutlines() {
    const path = new Path2D();
    for (const piece of this.outlines.flatMap((outline) => outline.pieces)) {
      piece.forEach((point, k) => path[k ? "lineTo" : "moveTo"](...this.toScreen(point)));
    }
    this.stroke(path, "#fff", 1.2);
    const taken = []; // a name that would cover another waits for a closer view
    for (const { name, at } of this.outlines) {
      const [x, y] = this.toScreen(at), half = this.context.measureText(name).width / 2 + 9;
      if (taken.some(([u, v, other]) => Math.abs(u - x) < half + other && Math.abs(v - y) < 24)) continue;
      taken.push([x, y, half]);
      this.label(name, x, y);
    }
  }
}

class Comparison extends Pane {
  constructor(canvas, description) {
    super(canvas, description);
    this.slider = this.section.querySelector("input[type=range]");
    this.slider.oninput = () => this.redraw();
    this.buttons = [...this.section.querySelectorAll("[data-mode]")];
    for (const button of this.buttons) button.onclick = () => this.setMode(button.dataset.mode);
    const menu = this.section.querySelector("select");
    menu?.addEventListener("change", () => {
      this.setPair(menu.selectedIndex);
      this.fit();
    });
    this.setPair(menu?.selectedIndex ?? 0);
    this.setMode("swipe");
  }

  setPair(index) {
    this.pair = this.pairs[index];
    this.home = this.pair.focus ?? this.home;
    this.tinted = null;
  }

  setMode(mode) {
    this.mode = mode;
    this.phase = 0;
    this.slider.hidden = mode !== "swipe";
    for (const button of this.buttons) button.ariaPressed = button.dataset.mode === mode;
    clearInterval(this.timer);
    if (mode === "blink") this.timer = setInterval(() => { this.phase ^= 1; this.redraw(); }, BLINK_MS);
    if (this.width) this.redraw();
  }

  get divide() {
    return (this.slider.value / 100) * this.width;
  }

  hover([x]) {
    this.onHandle = this.mode === "swipe" && Math.abs(x - this.divide) < 20;
    this.canvas.style.cursor = this.onHandle ? "ew-resize" : "";
  }

  drag(now, before) {
    if (!this.onHandle) return super.drag(now, before);
    this.slider.value = (100 * now[0]) / this.width;
    this.redraw();
  }

  paint() {
    const c = this.context, { layers, names } = this.pair;
    if (this.mode === "colours") {
      const colours = ["#f0f", "#0f0"];
      this.tinted ??= layers.map((layer, k) => tinted(pictures[layer.picture], colours[k]));
      c.globalCompositeOperation = "lighter";
      layers.forEach((layer, k) => this.drawLayer(layer, 1, this.tinted[k]));
      c.globalCompositeOperation = "source-over";
      this.label(names[0], 8, 19, 0, "#ff8cff");
      this.label(names[1], this.width - 8, 19, 1, "#6cff6c");
      return;
    }
    // Where an image has nothing, the other shows faintly, so that the eye keeps its place.
    const side = (k, left, right) => {
      c.save();
      c.beginPath();
      c.rect(left, 0, right - left, this.height);
      c.clip();
      this.drawLayer(this.layer, 0.25);
      this.drawLayer(layers[k]);
      c.restore();
      this.label(names[k], k ? this.width - 8 : 8, 19, k);
    };
    if (this.mode === "blink") return side(this.phase, 0, this.width);
    const x = this.divide, y = this.height / 2;
    side(0, 0, x);
    side(1, x, this.width);
    this.stroke(new Path2D(`M${x} 0V${this.height}`), "#fff", 1.5);
    this.stroke(new Path2D(`M${x} ${y}h0.01`), "#fff", 30);
    Object.assign(c, { fillStyle: INK }).fill(new Path2D(`M${x - 3} ${y - 5}v10l-7-5zM${x + 3} ${y - 5}v10l7-5z`));
  }
}

// A picture's brightness in one colour. Magenta and green add up to grey where two pictures agree.
function tinted(picture, colour) {
  const canvas = Object.assign(document.createElement("canvas"), { width: picture.width, height: picture.height });
  const c = canvas.getContext("2d");
  c.drawImage(picture, 0, 0);
  for (const [globalCompositeOperation, fillStyle] of [["saturation", "#000"], ["multiply", colour]]) {
    Object.assign(c, { globalCompositeOperation, fillStyle }).fillRect(0, 0, canvas.width, canvas.height);
  }
  Object.assign(c, { globalCompositeOperation: "destination-in" }).drawImage(picture, 0, 0);
  return canvas;
}

addEventListener("load", () => {
  const descriptions = JSON.parse(document.getElementById("panes").textContent);
  const panes = [...document.querySelectorAll("canvas")].map((canvas) => {
    const description = descriptions[canvas.dataset.pane];
    return (canvas.pane = new (description.pairs ? Comparison : Pane)(canvas, description));
  });
  for (const pane of panes) {
    pane.partner = panes.find((other) => other !== pane && other.section === pane.section && other.dots?.xy.length);
    pane.section.addEventListener("change", () => pane.redraw());
    pane.resize();
    new ResizeObserver(() => pane.resize()).observe(pane.canvas);
  }
});
