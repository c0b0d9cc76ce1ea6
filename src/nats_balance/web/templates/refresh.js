// Keeps the page current by changing only what differs, so that a selection, the focus and the place stay.
const REFRESH_MS = 5000;
let timer, refreshing = false, answeredAt = Date.now();

function keyOf(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}

function update(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  updateChildren(node, fresh);
}

function updateChildren(parent, fresh) {
  const unmatched = new Map();
  for (const child of parent.childNodes) {
    if (!unmatched.has(keyOf(child))) unmatched.set(keyOf(child), []);
    unmatched.get(keyOf(child)).push(child);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const twin = unmatched.get(keyOf(child))?.shift();
    if (twin) update(twin, child);
    return twin ?? child;
  });
  for (const child of [...unmatched.values()].flat()) child.remove();
  // A node that is moved loses its selection and its focus, so the others move around that one.
  const inUse = (child) => child.contains(getSelection().anchorNode) || child.contains(document.activeElement);
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next || (child.parentNode === parent && inUse(child))) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

// The first thing that starts on the screen, unless the reader is at the top, where news belongs.
function placeOfReader() {
  if (scrollY === 0) return null;
  return [...document.querySelectorAll("main [data-key]")].find((node) => node.getBoundingClientRect().top >= 0);
}

function show(page) {
  const place = placeOfReader(), top = place?.getBoundingClientRect().top;
  update(document.querySelector("main"), page.querySelector("main"));
  if (place?.isConnected) scrollBy(0, place.getBoundingClientRect().top - top);
  document.title = page.title;
  answeredAt = Date.now();
}

function showLoss() {
  document.title = "No answer · nats-balance";
  const verdict = document.getElementById("verdict");
  if (verdict) verdict.textContent = "Not known";
}

function showAge() {
  const age = document.getElementById("age");
  if (!age) return;
  const seconds = Math.round(Number(age.dataset.seconds) + (Date.now() - answeredAt) / 1000);
  age.textContent = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
}

async function refresh() {
  if (refreshing) return;
  refreshing = true;
  clearTimeout(timer);
  let lost = false;
  try {
    // Not location.href, because fetch refuses a URL with credentials in it.
    const address = location.origin + location.pathname + location.search;
    const response = await fetch(address, { signal: AbortSignal.timeout(8000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!page.getElementById("lost")) throw new Error("not one of our pages");
    show(page);
  } catch {
    lost = true;
    showLoss();
  }
  document.getElementById("lost").hidden = !lost;
  refreshing = false;
  timer = setTimeout(refresh, REFRESH_MS);
}

timer = setTimeout(refresh, REFRESH_MS);
setInterval(showAge, 1000);
// Browsers slow down the timers of a hidden tab.
document.addEventListener("visibilitychange", () => document.hidden || refresh());
