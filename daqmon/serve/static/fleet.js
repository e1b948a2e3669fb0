// Keeps the fleet's page fresh, and says so when it cannot.

import { patch, remember } from "../patch.js";

const REFRESH_MS = 1000 * document.body.dataset.refreshS;
const shown = document.getElementById("fleet");

async function refresh() {
  let isLost = false;
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(REFRESH_MS) });
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    patch(shown, fresh.getElementById("fleet")); // which throws if a proxy answered in the server's place
    document.title = fresh.title;
  } catch {
    isLost = true;
    document.title = "Unknown: connection lost · Fleet · daqmon";
  }
  document.getElementById("offline").hidden = !isLost;
  setTimeout(refresh, REFRESH_MS);
}

remember(shown);
setTimeout(refresh, REFRESH_MS);
