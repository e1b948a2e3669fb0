// Plots that zoom, drawn by plotly.js from what daqmon/web/plot.py gives. Those of a page that have the same
// x label share their zoom and their cursor.

const ZOOM_STEP = 2;
const LEAST_SHARE = 1e-7; // of the whole x axis
const CURSOR_STEPS = 100; // across a waveform, by the arrow keys
const MARGIN = { l: 44, r: 12, t: 4, b: 24 };
const MARGIN_UNDER_DATES = 38;
const ALONG_THE_TOP = 0.92; // of the y axis, for markers that have no value
const Y_MARGIN = 0.15; // of the values in sight
// The mode bar stays off: it has a button that uploads the plot, and none that a keyboard can reach.
const CONFIG = { displayModeBar: false, showSendToCloud: false, showTips: false, responsive: true, doubleClick: false };

const { root, plotly: version } = document.body.dataset;
const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const marker = (symbol, color, size) => ({ mode: "markers", marker: { symbol, color: css(color), size } });
const STYLES = {
  line: { mode: "lines", line: { color: css("--trace"), width: 1 } },
  other: { mode: "lines", line: { color: css("--other"), width: 1, dash: "3px,2px" }, opacity: 0.85 },
  band: { mode: "none", fill: "toself", fillcolor: css("--band"), hoverinfo: "skip" },
  ranges: { mode: "lines", line: { color: css("--range"), width: 9 }, hoverinfo: "skip" },
  points: marker("circle", "--trace", 7),
  raw: { ...marker("circle-open", "--faint", 6), hoverinfo: "skip" },
  faults: marker("x", "--fault", 11),
  excluded: marker("square-open", "--soft", 8),
  alarmed: marker("triangle-down", "--fault", 13),
  warned: marker("diamond", "--caution", 11),
};

const plots = new Map(); // by element
const zooms = history.state?.zooms ?? {}; // the range of x on show, by x label; the history keeps it for Back
const cursors = {}; // { x, event }, by x label
let lastKeyMs = 0;
let library;

function loadLibrary() {
  library ??= new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: `${root}plotly.js?v=${version}` });
    script.onload = script.onerror = () => {
      if (window.Plotly) return resolve();
      library = undefined; // so that the page's next refresh asks again
      script.remove();
    };
    document.head.append(script);
  });
  return library;
}

// plotly takes a number on a date axis for local time, and a text for just what it says.
const isoText = (seconds) => new Date(1000 * seconds).toISOString().slice(0, -1).replace("T", " ");
const toAxis = (plot, x) => (plot.dated ? isoText(x) : x);
function fromAxis(plot, x) {
  if (!plot.dated) return x;
  const [day, time = "00:00"] = x.split(" ");
  return Date.parse(`${day}T${time.includes(":") ? time : `${time}:00`}Z`) / 1000;
}

function trace(plot, series) {
  let { x, y } = series;
  if (series.style === "band") [x, y] = [x.concat(x.toReversed()), y.concat(series.y_high.toReversed())];
  if (series.style === "ranges") {
    [x, y] = [x.flatMap((one) => [one, one, one]), y.flatMap((low, at) => [low, series.y_high[at], null])];
  }
  const values = y.length ? { y } : { y: x.map(() => ALONG_THE_TOP), yaxis: "y2" };
  return { type: "scatter", hoverinfo: "none", x: x.map((one) => toAxis(plot, one)), ...values, ...STYLES[series.style] };
}

const xShown = (plot) => zooms[plot.x_label] ?? plot.x_range;
const sharingX = (plot) => [...plots.values()].filter((other) => other.x_label === plot.x_label);

// Fitted to the values in sight. Plots that were given one scale stay on one.
function yShown(plot) {
  if (!zooms[plot.x_label] || plot.lanes.length) return [...plot.y_range];
  const [left, right] = xShown(plot);
  const onOneScale = sharingX(plot).filter((other) => `${other.y_range}` === `${plot.y_range}`);
  let [low, high] = [Infinity, -Infinity];
  for (const { style, x, y, y_high } of onOneScale.flatMap((one) => one.series)) {
    const reach = style === "band" ? 1 : 0; // a band is in sight between its corners
    y.forEach((value, at) => {
      if ((x[at + reach] ?? x[at]) < left || (x[at - reach] ?? x[at]) > right) return;
      [low, high] = [Math.min(low, value), Math.max(high, y_high[at] ?? value)];
    });
  }
  if (low > high) return [...plot.y_range];
  const margin = Y_MARGIN * (high - low || plot.y_range[1] - plot.y_range[0]);
  return [low - margin, high + margin];
}

function layout(plot) {
  const axis = { gridcolor: css("--grid"), linecolor: css("--faint"), showline: true, mirror: true, zeroline: false };
  const [left, right] = plot.x_range;
  const line = { color: css("--ink"), width: 1, dash: "dash" };
  const upright = ({ x }) => ({ type: "line", yref: "paper", x0: toAxis(plot, x), x1: toAxis(plot, x), y0: 0, y1: 1, line });
  const label = ({ x, text, at_top: atTop }) => {
    const xanchor = x > left + 0.75 * (right - left) ? "right" : "left";
    const place = { x: toAxis(plot, x), y: atTop ? 1 : 0, yref: "paper", xanchor, yanchor: atTop ? "top" : "bottom" };
    return { ...place, text, showarrow: false, bgcolor: "#fffc" };
  };
  const lanes = plot.lanes.length ? { tickvals: plot.lanes.map((_, at) => at + 0.5), ticktext: plot.lanes } : {};
  return {
    xaxis: { ...axis, type: plot.dated ? "date" : "linear", range: xShown(plot).map((x) => toAxis(plot, x)), tickangle: 0 },
    yaxis: { ...axis, ...lanes, range: yShown(plot), fixedrange: true },
    yaxis2: { overlaying: "y", range: [0, 1], fixedrange: true, visible: false },
    margin: plot.dated ? { ...MARGIN, b: MARGIN_UNDER_DATES } : MARGIN,
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: css("--soft") },
    shapes: plot.marks.map(upright),
    annotations: plot.marks.map(label),
    showlegend: false,
    hovermode: plot.stops.length ? "closest" : "x",
    hoverdistance: plot.stops.length ? 20 : -1,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must be able to scroll past
  };
}

function draw(plot) {
  const { element } = plot;
  watcher.unobserve(element);
  Plotly.newPlot(element, plot.series.map((series) => trace(plot, series)), layout(plot), CONFIG);
  // The cursor is no part of plotly's drawing: a redraw repeats the hover that caused it, without end.
  plot.cursorLine = element.appendChild(Object.assign(document.createElement("div"), { className: "cursor" }));
  showCursor(plot);
  const pointed = ({ points: [{ curveNumber, pointNumber }] }) => {
    return { x: plot.series[curveNumber].x[pointNumber], event: plot.series[curveNumber].events[pointNumber] };
  };
  element.on("plotly_hover", (hover) => {
    // After a redraw plotly repeats the mouse's last move, which must not take the cursor from the keyboard.
    if (hover.event.timeStamp > lastKeyMs) moveCursor(plot, pointed(hover));
  });
  element.on("plotly_click", (click) => {
    moveCursor(plot, pointed(click));
    openEvent(plot);
  });
  element.on("plotly_doubleclick", () => zoomTo(plot, undefined));
  element.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change) zoomTo(plot, element.layout.xaxis.range.map((x) => fromAxis(plot, x)));
  });
}

const isDrawn = (plot) => Boolean(plot.cursorLine);

// With no range, it shows the whole.
function zoomTo(plot, range) {
  zooms[plot.x_label] = range;
  history.replaceState({ zooms }, "");
  for (const one of sharingX(plot).filter(isDrawn)) {
    Plotly.relayout(one.element, { "xaxis.range": xShown(one).map((x) => toAxis(one, x)), "yaxis.range": yShown(one) });
    showCursor(one);
  }
}

// `pan` is in widths of what is on show. A zoom closes in on the cursor, if that is in sight.
function moveView(plot, { scale = 1, pan = 0, middle }) {
  const [first, last] = plot.x_range;
  const [left, right] = xShown(plot);
  const x = cursors[plot.x_label]?.x;
  const width = Math.min(Math.max((right - left) * scale, (last - first) * LEAST_SHARE), last - first);
  middle ??= scale < 1 && x >= left && x <= right ? x : (left + right) / 2 + pan * width;
  const start = Math.min(Math.max(middle - width / 2, first), last - width);
  zoomTo(plot, width < last - first ? [start, start + width] : undefined);
}

function nearestIndex(values, x) {
  return values.reduce((best, value, index) => (Math.abs(value - x) < Math.abs(values[best] - x) ? index : best), 0);
}

// The values at the cursor: those of its operation on a trend, and elsewhere those at the nearest x.
function reading(plot, cursor) {
  const figure = (value, unit) => `${value.toFixed(2)} ${unit}`.trim();
  const x = plot.stops.length ? cursor.x : plot.xs[nearestIndex(plot.xs, cursor.x)];
  const isSecondary = (series) => series.y_high.length > 0 || series.style === "raw";
  const valuesFirst = plot.series.toSorted((a, b) => isSecondary(a) - isSecondary(b));
  const values = valuesFirst.flatMap(({ label, y, y_high, ...series }) => {
    const at = plot.stops.length ? series.events.indexOf(cursor.event) : series.x.indexOf(x);
    if (at < 0 || !label) return [];
    if (!y.length) return label;
    return `${label}: ${y_high.length ? `${y[at].toFixed(2)} to ${figure(y_high[at], plot.y_unit)}` : figure(y[at], plot.y_unit)}`;
  });
  const along = plot.dated ? `${isoText(x).slice(0, 19)} UTC` : figure(x, plot.x_unit);
  return [...(cursor.event ? [`Event ${cursor.event}`] : []), along, ...values].join(" · ");
}

function showCursor(plot) {
  const cursor = cursors[plot.x_label];
  const [left, right] = xShown(plot);
  const share = (cursor?.x - left) / (right - left);
  const isInSight = share >= 0 && share <= 1;
  plot.cursorLine.hidden = !isInSight;
  if (isInSight) plot.cursorLine.style.left = `calc(${MARGIN.l}px + ${share} * (100% - ${MARGIN.l + MARGIN.r}px))`;
  plot.output.setAttribute("aria-live", plot.element === document.activeElement ? "polite" : "off");
  plot.output.textContent = isInSight ? reading(plot, cursor) : "";
}

function moveCursor(plot, to) {
  cursors[plot.x_label] = to;
  sharingX(plot).filter(isDrawn).forEach(showCursor);
}

// From one operation to the next on a trend. Elsewhere by a share of what is on show, and by one point at least.
function stepCursor(plot, steps) {
  const [left, right] = xShown(plot);
  const cursor = cursors[plot.x_label];
  const within = (list, index) => list[Math.min(Math.max(index, 0), list.length - 1)];
  let to;
  if (plot.stops.length) {
    const now = plot.stops.findIndex((stop) => stop.event === cursor?.event);
    to = within(plot.stops, (now < 0 && steps < 0 ? plot.stops.length : now) + steps);
  } else {
    const inSight = plot.xs.filter((x) => x >= left && x <= right).length;
    const now = nearestIndex(plot.xs, cursor?.x ?? Math.max(left, 0));
    to = { x: within(plot.xs, now + steps * Math.max(Math.round(inSight / CURSOR_STEPS), 1)) };
  }
  moveCursor(plot, to);
  if (to.x < left || to.x > right) moveView(plot, { middle: to.x });
}

function openEvent(plot) {
  const event = cursors[plot.x_label]?.event;
  if (event) location.href = `${root}operation-${event}`;
}

const KEYS = {
  ArrowLeft: (plot) => stepCursor(plot, -1),
  ArrowRight: (plot) => stepCursor(plot, 1),
  Home: (plot) => stepCursor(plot, -Infinity),
  End: (plot) => stepCursor(plot, Infinity),
  PageUp: (plot) => moveView(plot, { pan: -0.5 }),
  PageDown: (plot) => moveView(plot, { pan: 0.5 }),
  "+": (plot) => moveView(plot, { scale: 1 / ZOOM_STEP }),
  "=": (plot) => moveView(plot, { scale: 1 / ZOOM_STEP }),
  "-": (plot) => moveView(plot, { scale: ZOOM_STEP }),
  0: (plot) => zoomTo(plot, undefined),
  Enter: openEvent,
};

document.addEventListener("keydown", (event) => {
  const plot = plots.get(event.target);
  if (!plot || !KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  lastKeyMs = event.timeStamp;
  KEYS[event.key](plot);
});
document.addEventListener("click", ({ target }) => {
  const plot = target.dataset?.key && plots.get(target.closest("section").querySelector(".chart"));
  if (plot) KEYS[target.dataset.key](plot);
});

// Only the plots that come near the window are drawn: three poles' trends are some thirty.
const watcher = new IntersectionObserver(
  (entries) => {
    for (const plot of entries.filter((entry) => entry.isIntersecting).map((entry) => plots.get(entry.target))) {
      if (plot && !isDrawn(plot)) draw(plot);
    }
  },
  { rootMargin: "300px" },
);
addEventListener("beforeprint", () => {
  for (const plot of plots.values()) if (!isDrawn(plot)) draw(plot);
  for (const svg of document.querySelectorAll(".chart .main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
  }
});
addEventListener("afterprint", () => {
  for (const svg of document.querySelectorAll(".chart .main-svg")) svg.removeAttribute("viewBox");
});

// A plot's description, with the places where its cursor can stand: `stops` at operations, or else at `xs`.
function read(element) {
  const plot = JSON.parse(element.nextElementSibling.textContent);
  const stops = new Map(plot.series.flatMap(({ x, events }) => events.map((event, at) => [event, { x: x[at], event }])));
  return {
    ...plot,
    element,
    output: element.parentElement.querySelector("output"),
    stops: [...stops.values()].sort((a, b) => a.x - b.x),
    xs: [...new Set(plot.series.flatMap(({ x }) => x))].sort((a, b) => a - b),
  };
}

export async function drawAll(main) {
  if (!plots.size && !main.querySelector(".chart")) return;
  await loadLibrary();
  for (const element of plots.keys()) {
    if (element.isConnected) continue;
    watcher.unobserve(element);
    Plotly.purge(element);
    plots.delete(element);
  }
  for (const element of main.querySelectorAll(".chart")) {
    if (plots.has(element)) continue;
    plots.set(element, read(element));
    watcher.observe(element);
  }
}
