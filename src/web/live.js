// @ts-check
// Replaces the page's live parts with the server's current ones. All escaping is done by the server.

/** @returns {Promise<void>} */
async function refresh() {
  const url = new URL(location.href);
  const from = document.getElementById("calls")?.dataset.from;
  if (from) url.searchParams.set("from", from);
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll(".live")) {
    const replacement = fresh.getElementById(part.id);
    if (replacement && replacement.innerHTML !== part.innerHTML) part.replaceWith(replacement);
  }
}

/** @returns {Promise<void>} */
async function keepFresh() {
  const isStale = !document.hidden && (await refresh().then(() => false, () => true));
  document.body.classList.toggle("stale", isStale);
  setTimeout(keepFresh, 1500);
}

setTimeout(keepFresh, 1500);
