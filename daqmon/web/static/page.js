// Keeps every page fresh, and says so plainly when it cannot.

import { drawAll } from "./charts.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 8000;
const SIGN_IN = "sign in again";
const NO_ANSWER = "the server does not answer";
const FIRST_SERVER_ERROR = 500;

const page = document.body.dataset;
const main = document.querySelector("main");
const asServed = new WeakMap(); // each part's HTML before a reader or a plot changed it
let timer;

class Lost extends Error {}

async function fetchPage(address) {
  const answer = await fetch(address, { redirect: "manual", signal: AbortSignal.timeout(PATIENCE_MS) });
  const text = await answer.text();
  // Whatever is not daqmon's own page comes from a proxy, which is either failing or asking who this is.
  if (!answer.headers.has("Daqmon-Version")) throw new Lost(answer.status >= FIRST_SERVER_ERROR ? NO_ANSWER : SIGN_IN);
  const fresh = new DOMParser().parseFromString(text, "text/html");
  if (!fresh.getElementById("as-of")) throw new Lost(NO_ANSWER);
  return fresh;
}

function remember(parts) {
  for (const part of parts) asServed.set(part, part.outerHTML);
}

// The part in place, if nothing in it has changed: a reader's typing, zoom and selection then stay as they are.
function latest(fresh) {
  const shown = document.getElementById(fresh.id);
  if (shown && asServed.get(shown) === fresh.outerHTML) return shown;
  remember([fresh]);
  return fresh;
}

function showBanner(fresh) {
  for (const shown of document.querySelectorAll("[data-live]")) {
    const part = latest(fresh.getElementById(shown.id));
    if (part !== shown) shown.replaceWith(part);
  }
  document.title = `${fresh.body.dataset.banner} · ${page.place}`;
}

function showContent(fresh) {
  const focused = document.activeElement;
  const parts = [...fresh.querySelector("main").children].map(latest);
  for (const shown of [...main.children]) if (!parts.includes(shown)) shown.remove();
  parts.forEach((part, index) => {
    if (main.children[index] !== part) main.insertBefore(part, main.children[index] ?? null);
  });
  Object.assign(page, { revision: fresh.body.dataset.revision, place: fresh.body.dataset.place });
  if (!focused.isConnected) twinOf(focused)?.focus({ preventScroll: true });
}

function twinOf(element) {
  const name = (one) => one.getAttribute("href") ?? one.getAttribute("aria-label") ?? one.textContent;
  return [...main.querySelectorAll(element.localName)].find((one) => name(one) === name(element));
}

function showLoss(cause) {
  document.body.classList.toggle("lost", Boolean(cause));
  document.getElementById("offline").hidden = !cause;
  if (!cause) return;
  document.getElementById("offline-cause").textContent = cause;
  document.getElementById("offline-time").textContent = document.getElementById("as-of").textContent;
  document.title = `Unknown: connection lost · ${page.place}`;
}

async function refresh() {
  timer = undefined;
  try {
    let fresh = page.revision ? await fetchPage(`${page.root}banner`) : undefined;
    if (fresh?.body.dataset.revision !== page.revision) {
      fresh = await fetchPage(location.href);
      showContent(fresh);
    }
    showBanner(fresh);
    showLoss(undefined);
    drawAll(main);
  } catch (error) {
    showLoss(error instanceof Lost ? error.message : NO_ANSWER);
  }
  timer = setTimeout(refresh, REFRESH_MS);
}

// A tab that was asleep, or that Back has restored, must not wait for its timer.
document.addEventListener("visibilitychange", () => {
  if (document.hidden || timer === undefined) return;
  clearTimeout(timer);
  refresh();
});
// After Back, a form shows the filters of the rows beneath it, not what was typed before leaving.
addEventListener("pageshow", (event) => {
  if (event.persisted) for (const form of document.forms) form.reset();
});

remember([...document.querySelectorAll("[data-live]"), ...main.children]);
timer = setTimeout(refresh, REFRESH_MS);
drawAll(main);
