// Keeps the list of models up to date while any of them is unfinished.

const LIST_POLL_MS = 1000;

async function watchList() {
  const list = byId("list");
  if (!list.querySelector("[data-unfinished]")) return;
  const page = await call("GET", location.href).then(asMarkup, () => null); // training outlives a restart
  const fresh = page?.querySelector("#list");
  if (fresh && !fresh.isEqualNode(list)) list.replaceWith(fresh);
  setTimeout(watchList, LIST_POLL_MS);
}

setTimeout(watchList, LIST_POLL_MS);
