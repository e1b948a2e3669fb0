// Plots that zoom, drawn by plotly.js from what daqmon/web/charts.py gives. Those of a page share one x axis and cursor.

const ZOOM_STEP = 2;
const LEAST_SHARE = 1e-7; // of the whole x axis
const CURSOR_STEPS = 100; // across a waveform, by the arrow keys
const MARGIN = { l: 44, r: 12, t: 4, b: 24 };
const MARGIN_UNDER_DATES = 38;
// The mode bar stays off: it has a button that uploads the plot, and none that a keyboard can reach.
const CONFIG = { displayModeBar: false, showSendToCloud: false, showTips: false, responsive: true, doubleClick: false };

const { root, plotly: version } = document.body.dataset;
const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const marker = (symbol, color, size) => ({ mode: "markers", marker: { symbol, color: css(color), size } });
const STYLES = {
  line: { mode: "lines", line: { color: css("--trace"), width: 1 } },
  other: { mode: "lines", line: { color: css("--other"), width: 1, dash: "3px,2px" }, opacity: 0.85 },
  band: { mode: "none", fill: "toself", fillcolor: css("--band"), hoverinfo: "skip" },
  points: marker("circle", "--trace", 7),
  raw: { ...marker("circle-open", "--faint", 6), hoverinfo: "skip" },
  faults: marker("x", "--fault", 11),
  stuck: marker("triangle-down", "--ink", 13),
  warned: marker("diamond", "--caution", 11),
};
const HAS_NO_VALUE = ["stuck", "warned"];

const plots = new Map(); // by element
let zoomed; // the range of x on show, if it is not the whole
let cursor; // { x, event }
let lastKeyMs = 0;
let library;

function loadLibrary() {
  library ??= new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: `${root}plotly.js?v=${version}` });
    script.onload = resolve;
    script.onerror = () => {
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
  const isBand = series.style === "band";
  const x = isBand ? [...series.x, ...[...series.x].reverse()] : series.x;
  const y = isBand ? [...series.y, ...[...series.yHigh].reverse()] : series.y;
  return { type: "scatter", hoverinfo: "none", x: x.map((one) => toAxis(plot, one)), y, ...STYLES[series.style] };
}

function upright(plot, x, line) {
  return { type: "line", yref: "paper", x0: toAxis(plot, x), x1: toAxis(plot, x), y0: 0, y1: 1, line };
}

function shapes(plot) {
  const marks = plot.marks.map(({ x }) => upright(plot, x, { color: css("--ink"), width: 1, dash: "dash" }));
  return cursor ? [...marks, upright(plot, cursor.x, { color: css("--ink"), width: 1 })] : marks;
}

function layout(plot) {
  const axis = { gridcolor: css("--grid"), linecolor: css("--faint"), showline: true, mirror: true, zeroline: false };
  const [left, right] = plot.xRange;
  const label = ({ x, text }) => {
    const xanchor = x > left + 0.75 * (right - left) ? "right" : "left";
    const place = { x: toAxis(plot, x), y: 0, yref: "paper", xanchor, yanchor: "bottom" };
    return { ...place, text, showarrow: false, bgcolor: "#fffc" };
  };
  return {
    xaxis: { ...axis, type: plot.dated ? "date" : "linear", range: shownRange(plot), tickangle: 0 },
    yaxis: { ...axis, range: [...plot.yRange] },
    margin: plot.dated ? { ...MARGIN, b: MARGIN_UNDER_DATES } : MARGIN,
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: css("--soft") },
    shapes: shapes(plot),
    annotations: plot.marks.map(label),
    showlegend: false,
    hovermode: plot.stops.length ? "closest" : "x",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must be able to scroll past
  };
}

const shownRange = (plot) => (zoomed ?? plot.xRange).map((x) => toAxis(plot, x));
const drawn = () => [...plots.values()].filter((plot) => plot.isDrawn);

async function draw(plot) {
  const { element } = plot;
  await Plotly.newPlot(element, plot.series.map((series) => trace(plot, series)), layout(plot), CONFIG);
  plot.isDrawn = true;
  const pointed = ({ points: [{ curveNumber, pointNumber }] }) => {
    const series = plot.series[curveNumber];
    return { x: series.x[pointNumber], event: series.events[pointNumber] };
  };
  element.on("plotly_hover", (hover) => {
    // After a redraw plotly repeats the mouse's last move, which must not take the cursor from the keyboard.
    if (hover.event.timeStamp > lastKeyMs) moveCursor(pointed(hover));
  });
  element.on("plotly_click", (click) => {
    moveCursor(pointed(click));
    openEvent();
  });
  element.on("plotly_doubleclick", reset);
  element.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change) zoomTo(element.layout.xaxis.range.map((x) => fromAxis(plot, x)));
  });
}

function zoomTo(range) {
  zoomed = range;
  for (const plot of drawn()) Plotly.relayout(plot.element, { "xaxis.range": shownRange(plot) });
}

function reset() {
  zoomed = undefined;
  for (const plot of drawn()) {
    Plotly.relayout(plot.element, { "xaxis.range": shownRange(plot), "yaxis.range": [...plot.yRange] });
  }
}

// `pan` is in widths of what is on show. A zoom closes in on the cursor, if that is in sight.
function moveView(plot, { scale = 1, pan = 0, middle }) {
  const [first, last] = plot.xRange;
  const [left, right] = zoomed ?? plot.xRange;
  const width = Math.min(Math.max((right - left) * scale, (last - first) * LEAST_SHARE), last - first);
  middle ??= scale < 1 && cursor?.x >= left && cursor?.x <= right ? cursor.x : (left + right) / 2 + pan * width;
  const start = Math.min(Math.max(middle - width / 2, first), last - width);
  zoomTo([start, start + width]);
}

function nearestIndex(values, x) {
  return values.reduce((best, value, index) => (Math.abs(value - x) < Math.abs(values[best] - x) ? index : best), 0);
}

function reading(plot) {
  const figure = (value, unit) => `${value.toFixed(2)} ${unit}`.trim();
  const along = plot.dated ? `${isoText(cursor.x).slice(0, 19)} UTC` : figure(cursor.x, plot.xUnit);
  if (!plot.stops.length) {
    const values = plot.series.map((one) => `${one.label}: ${figure(one.y[nearestIndex(one.x, cursor.x)], plot.yUnit)}`);
    return [along, ...values].join(" · ");
  }
  const values = plot.series.flatMap((one) => {
    const index = one.events.indexOf(cursor.event);
    if (index < 0) return [];
    return HAS_NO_VALUE.includes(one.style) ? one.label : `${one.label} ${figure(one.y[index], plot.yUnit)}`;
  });
  return [`Event ${cursor.event}`, along, ...values.reverse()].join(" · ");
}

function moveCursor(to) {
  cursor = to;
  for (const plot of drawn()) {
    Plotly.relayout(plot.element, { shapes: shapes(plot) });
    plot.output.setAttribute("aria-live", plot.element === document.activeElement ? "polite" : "off");
    plot.output.textContent = reading(plot);
  }
}

// From one operation to the next on a trend, and by a share of what is on show along a waveform.
function stepCursor(plot, steps) {
  const [left, right] = zoomed ?? plot.xRange;
  if (plot.stops.length) {
    const now = plot.stops.findIndex((stop) => stop.event === cursor?.event);
    const start = now < 0 && steps < 0 ? plot.stops.length : now;
    moveCursor(plot.stops[Math.min(Math.max(start + steps, 0), plot.stops.length - 1)]);
  } else {
    const { x } = plot.series[0];
    const stride = Math.max((right - left) / CURSOR_STEPS, x[1] - x[0]);
    const wanted = (cursor?.x ?? Math.max(left, 0)) + steps * stride;
    moveCursor({ x: x[nearestIndex(x, Math.min(Math.max(wanted, x[0]), x.at(-1)))] });
  }
  if (cursor.x < left || cursor.x > right) moveView(plot, { middle: cursor.x });
}

function openEvent() {
  if (cursor?.event) location.href = `${root}operation-${cursor.event}`;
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
  0: reset,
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
  const [plot] = plots.values();
  if (plot && target.dataset?.key) KEYS[target.dataset.key](plot);
});

// Only the plots that come near the window are drawn: three poles' trends are two dozen.
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      if (plots.has(target)) draw(plots.get(target));
    }
  },
  { rootMargin: "300px" },
);
addEventListener("beforeprint", () => {
  for (const plot of plots.values()) if (!plot.isDrawn) draw(plot);
});

function read(element) {
  const plot = JSON.parse(element.nextElementSibling.textContent);
  const stops = new Map(plot.series.flatMap(({ x, events }) => events.map((event, at) => [event, { x: x[at], event }])));
  const inOrder = [...stops.values()].sort((a, b) => a.x - b.x);
  return { ...plot, element, stops: inOrder, output: element.parentElement.querySelector("output"), isDrawn: false };
}

export async function drawAll(main) {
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
