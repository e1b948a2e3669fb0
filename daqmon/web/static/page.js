"use strict";

const REFRESH_MS = 2000;

// Every page takes its live parts from the overview, so a dead daemon shows wherever the reader is.
async function refresh() {
  const offline = document.getElementById("offline");
  try {
    const answer = await fetch("./", { signal: AbortSignal.timeout(4 * REFRESH_MS) });
    if (!answer.ok) throw new Error(answer.statusText);
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    for (const part of document.querySelectorAll("[data-live]")) {
      const replacement = fresh.getElementById(part.id);
      if (!part.isEqualNode(replacement)) part.replaceWith(replacement);
    }
    offline.querySelector("time").textContent = fresh.querySelector("#offline time").textContent;
    offline.hidden = true;
  } catch {
    offline.hidden = false;
  }
  setTimeout(refresh, REFRESH_MS);
}

function shape(name, attributes, text = "") {
  const element = document.createElementNS(document.querySelector("svg").namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

function ticks(from, to) {
  const rough = (to - from) / 6;
  const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  const shapes = [];
  for (let n = Math.ceil(from / step); n * step <= to; n++) {
    const x = `${(100 * (n * step - from)) / (to - from)}%`;
    shapes.push(shape("line", { x1: x, x2: x, y2: "100%" }), shape("text", { x, y: "100%", dy: 15 }, +(n * step).toFixed(3)));
  }
  return shapes;
}

// The waveforms zoom together. `left` and `width` are fractions of the whole capture.
function makeZoomable(section) {
  const allAxes = section.querySelectorAll(".axes");
  const whole = section.querySelector(".traces").viewBox.baseVal;
  const [fullWidth, fullHeight] = [whole.width, whole.height];
  let [left, width] = [0, 1];

  function show(middle, wanted) {
    width = Math.min(Math.max(wanted, 0.004), 1);
    left = Math.min(Math.max(middle - width / 2, 0), 1 - width);
    for (const axes of allAxes) {
      const [from, span] = [+axes.dataset.from, axes.dataset.to - axes.dataset.from];
      axes.querySelector(".traces").setAttribute("viewBox", `${left * fullWidth} 0 ${width * fullWidth} ${fullHeight}`);
      axes.querySelector(".x-ticks").replaceChildren(...ticks(from + left * span, from + (left + width) * span));
    }
  }

  for (const button of section.querySelectorAll("button")) {
    const { zoom = 1, pan = 0 } = button.dataset;
    button.onclick = () => show(left + width / 2 + pan * width, width * zoom);
  }
  for (const axes of allAxes) {
    const across = (event) => {
      const frame = axes.getBoundingClientRect();
      return Math.min(Math.max((event.clientX - frame.left) / frame.width, 0), 1);
    };
    axes.onpointerdown = (down) => {
      const start = across(down);
      const selection = axes.appendChild(shape("rect", { class: "selection", height: "100%" }));
      axes.setPointerCapture(down.pointerId);
      axes.onpointermove = (move) => {
        selection.setAttribute("x", `${100 * Math.min(start, across(move))}%`);
        selection.setAttribute("width", `${100 * Math.abs(across(move) - start)}%`);
      };
      axes.onpointerup = axes.onpointercancel = (up) => {
        axes.onpointermove = axes.onpointerup = axes.onpointercancel = null;
        selection.remove();
        const dragged = Math.abs(across(up) - start);
        if (up.type === "pointerup" && dragged > 0.01) show(left + (width * (start + across(up))) / 2, width * dragged);
      };
    };
  }
}

const waveform = document.getElementById("waveform");
if (waveform) makeZoomable(waveform);
setTimeout(refresh, REFRESH_MS);
