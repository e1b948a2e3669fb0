// Keeps every page fresh, and says so plainly when it cannot.

import { drawAll } from "./charts.js";
import { patch, remember } from "./patch.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 8000;
const SIGN_IN = "sign in again";
const NO_ANSWER = "the server does not answer";
const FIRST_SERVER_ERROR = 500;

const page = document.body.dataset;
const main = document.querySelector("main");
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

function showBanner(fresh) {
  for (const shown of document.querySelectorAll("[data-live]")) patch(shown, fresh.getElementById(shown.id));
  document.title = `${fresh.body.dataset.banner} · ${page.place}`;
}

function showContent(fresh) {
  const focused = document.activeElement;
  patch(main, fresh.querySelector("main"));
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

for (const part of [...document.querySelectorAll("[data-live]"), main]) remember(part);
timer = setTimeout(refresh, REFRESH_MS);
drawAll(main);
