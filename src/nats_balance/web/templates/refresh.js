// Swaps the content in place, which keeps the scroll position, and says so when the exporter is gone.
async function refresh() {
  let lost = false;
  try {
    // Not location.href, because fetch refuses a URL with credentials in it.
    const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(8000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!response.ok || !page.getElementById("lost")) throw new Error("not the status page");
    // Someone who is copying a command should not lose the selection.
    if (getSelection().isCollapsed) {
      document.querySelector("main").replaceWith(page.querySelector("main"));
      document.title = page.title;
    }
  } catch {
    lost = true;
    document.title = "No answer · nats-balance";
  }
  document.getElementById("lost").hidden = !lost;
  setTimeout(refresh, 5000);
}
setTimeout(refresh, 5000);
