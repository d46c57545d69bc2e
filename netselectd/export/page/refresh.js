// Swaps in a fresh page every few seconds. A reload would end on an error page at each restart.
async function refresh() {
  if (document.hidden || !getSelection().isCollapsed) return;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(4000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    document.querySelector("main").replaceChildren(...page.querySelector("main").children);
    document.title = page.title;
    document.body.classList.remove("stale");
  } catch {
    document.body.classList.add("stale");
  }
}
setInterval(refresh, 5000);
document.addEventListener("visibilitychange", refresh);
