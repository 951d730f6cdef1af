// @ts-check
// Keeps the page up to date, and says so when it cannot. All escaping is done by the server.

import { patchInPlace } from "./patch.js";

const PAUSE_MS = 1500;
const STOPPED = "mcp-warden web has stopped, so this page is out of date. Start it again, and open the URL that it prints.";
const EXPIRED = "This link has expired, so this page is out of date. Open the new URL, in the terminal where mcp-warden web now runs.";

/** Whether this is the page that asks for a token. */
function isOutside() {
  return document.getElementById("outside") !== null;
}

/** @returns {Promise<string>} Why the page is out of date, or nothing. */
async function refresh() {
  const url = new URL(location.href);
  url.searchParams.set("refresh", "1");
  const from = document.getElementById("unsearched")?.dataset.from;
  if (from) url.searchParams.set("from", from);

  const response = await fetch(url);
  if (response.status === 401) return isOutside() ? "" : EXPIRED;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const page = document.getElementById("page");
  const freshPage = fresh.getElementById("page");
  if (!page || !freshPage) return STOPPED;
  patchInPlace(page, freshPage);
  document.title = fresh.title;
  return "";
}

/** @param {string} problem */
function report(problem) {
  const notice = document.getElementById("connection");
  // A screen reader announces every change.
  if (notice && notice.textContent !== problem) notice.textContent = problem;
  document.body.classList.toggle("stale", problem !== "");
}

async function keepFresh() {
  if (!document.hidden) report(await refresh().catch(() => STOPPED));
  setTimeout(keepFresh, PAUSE_MS);
}

// A link on another site arrives without the cookie. A request from here has it, and gets the page.
setTimeout(keepFresh, isOutside() ? 0 : PAUSE_MS);
