// Shows one pane at a time, builds rows when they are first shown, and handles the keyboard.
// All navigation state is in the URL fragment, so that links and Back work.
"use strict";

const root = document.documentElement;
root.classList.add("js");

/** @type {(selector: string, within?: ParentNode | null) => HTMLElement[]} */
const all = (selector, within = document) => [...(within?.querySelectorAll(selector) ?? [])];
/** @type {(id: string) => HTMLElement | null} */
const byId = (id) => document.getElementById(id);
/** @type {(tag: string, properties?: object) => HTMLElement} */
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** Preferences. They are saved in localStorage, unless the viewer is sandboxed and forbids that. */
const memory = {
  /** @type {Record<string, string | null>} */
  known: {},
  load() {
    try {
      this.known = { ...localStorage };
    } catch {
      // Storage is not available, so start with no preferences.
    }
  },
  /** @param {string} key */
  get(key) {
    return this.known[`work-package.${key}`];
  },
  /** @param {string} key @param {string | null} value */
  set(key, value) {
    this.known[`work-package.${key}`] = value;
    try {
      if (value === null) localStorage.removeItem(`work-package.${key}`);
      else localStorage.setItem(`work-package.${key}`, value);
    } catch {
      // The choice still holds until the page is closed.
    }
  },
};

/** The innermost pane that is shown. @type {HTMLElement} */
let pane;
/** The file that the reader last went to. @type {HTMLElement | null} */
let chosen = null;
/** Each file's link in the side bar. @type {Map<HTMLElement, HTMLElement>} */
const links = new Map();

const files = () => all(":scope > .file:not([hidden])", pane);
/** @param {HTMLElement} file */
const pathOf = (file) => file.querySelector("bdi").textContent;

/** Turns the `<noscript>` text of a file or a log into elements. @param {HTMLElement} details */
function build(details) {
  const waiting = details.querySelector(":scope > noscript");
  if (!waiting) return;
  waiting.outerHTML = waiting.textContent;
  if (!details.matches(".file")) return;
  const button = make("button", { textContent: "Viewed" });
  button.addEventListener("click", () => markViewed(details));
  details.firstElementChild.append(button);
  if (details.querySelector(".same") || (details.querySelector(".old") && details.querySelector(".new"))) {
    details.classList.add("paired");
    // Side by side, an unchanged line appears in both columns.
    for (const line of all(".same > .line", details)) {
      const twin = line.cloneNode(true);
      twin.classList.add("twin");
      twin.ariaHidden = "true";
      line.before(twin);
    }
  }
}

/** Shows `target` with the panes that contain it, and the first pane inside it. @param {HTMLElement} target */
function reveal(target) {
  const before = pane;
  pane = target.closest(".pane");
  for (let inner; (inner = pane.querySelector(":scope > .pane.first")); ) pane = inner;
  if (pane !== before) {
    all(".pane.on").forEach((shown) => shown.classList.remove("on"));
    for (let outer = pane; outer; outer = outer.parentElement.closest(".pane")) outer.classList.add("on");
    for (const link of all("#goals a, .tabs a, .switch a")) {
      link.ariaCurrent = byId(link.hash.slice(1)).matches(".on") ? "page" : null;
    }
    byId("filter").value = "";
    listFiles();
    all(":scope > details[open]", pane).forEach(build);
  }
  const file = target.closest(".file");
  if (file?.hidden) {
    byId("filter").value = "";
    listFiles();
  }
  choose(file);
}

/** @param {HTMLElement | null} file */
function choose(file) {
  links.get(chosen)?.removeAttribute("aria-current");
  links.get(file)?.setAttribute("aria-current", "true");
  links.get(file)?.scrollIntoView({ block: "nearest" });
  chosen = file;
}

/** Goes to the element that the URL fragment names. A finding has no element until its file is built. */
function route() {
  const id = location.hash.slice(1);
  const nearest = byId(id) ?? byId(id.replace(/\.[^.]*$/, ""));
  const known = nearest?.closest(".pane") ? nearest : byId("run");
  reveal(known);
  if (chosen) {
    chosen.open = true;
    build(chosen);
  }
  const target = byId(id) ?? known;
  if (target.matches(".note")) {
    target.focus({ preventScroll: true });
    target.scrollIntoView({ block: "center" });
  } else if (chosen) {
    visit(chosen);
  } else {
    scrollTo(0, 0);
  }
}

/** @param {string | undefined} hash */
function go(hash) {
  if (!hash) return;
  if (hash !== location.hash) history.pushState(null, "", hash);
  route();
}

/** @param {HTMLElement | undefined} file */
function visit(file) {
  if (!file) return;
  choose(file);
  file.firstElementChild.focus({ preventScroll: true });
  file.scrollIntoView();
}

/** Applies the filter, and lists the files that pass it in the side bar, by folder. */
function listFiles() {
  const wanted = byId("filter").value.toLowerCase();
  const every = all(":scope > .file", pane);
  const list = document.createDocumentFragment();
  let lastFolder = "";
  links.clear();
  for (const file of every) {
    const path = pathOf(file);
    file.hidden = !path.toLowerCase().includes(wanted);
    if (file.hidden) continue;
    if (!file.matches(".viewed") && memory.get(file.dataset.print)) {
      file.classList.add("viewed");
      file.open = false;
    }
    const folder = path.slice(0, path.lastIndexOf("/") + 1);
    if (folder !== lastFolder) list.append(make("small", { textContent: folder || "./" }));
    lastFolder = folder;
    links.set(file, list.appendChild(linkTo(file, path, path.slice(folder.length))));
  }
  byId("files").replaceChildren(list);
  byId("filter").hidden = every.length === 0;
  const hidden = every.length - links.size;
  all(":scope > .totals output", pane).forEach((output) => {
    output.textContent = hidden ? `The filter hides ${hidden}.` : "";
  });
}

/** @param {HTMLElement} file @param {string} path @param {string} name */
function linkTo(file, path, name) {
  const link = make("a", { href: `#${file.id}`, title: path });
  link.append(make("span", { textContent: name }));
  if (file.matches(".viewed")) link.classList.add("viewed");
  if (file.hasAttribute("data-notes")) link.classList.add("noted");
  for (const count of file.firstElementChild.querySelectorAll("b")) {
    link.setAttribute(count.textContent.startsWith("+") ? "data-added" : "data-removed", count.textContent);
  }
  return link;
}

/** The file that keys act on: the chosen one while it is on screen, or else the topmost. */
function currentFile() {
  const box = chosen?.getBoundingClientRect();
  if (box && box.bottom > 0 && box.top < innerHeight) return chosen;
  return files().find((file) => file.getBoundingClientRect().bottom > 0);
}

/** @param {number} step */
function stepFile(step) {
  const current = currentFile();
  const notReached = current !== chosen && current?.getBoundingClientRect().top > 10;
  const listed = files();
  visit(notReached ? current : listed[listed.indexOf(current) + step]);
}

/** @param {number} step */
function stepFinding(step) {
  const ids = files().flatMap((file) => file.dataset.notes?.trim().split(" ") ?? []);
  const at = ids.indexOf(location.hash.slice(1));
  if (ids.length) go(`#${ids.at(at < 0 ? Math.min(step, 0) : (at + step) % ids.length)}`);
}

/** Follows the link `step` away from the current one. @param {string} selector @param {number} step */
function stepLink(selector, step) {
  const row = all(selector);
  go(row.at((row.findIndex((link) => link.ariaCurrent) + step) % row.length)?.hash);
}

/** @param {HTMLElement | undefined} file */
function markViewed(file) {
  if (!file) return;
  const viewed = file.classList.toggle("viewed");
  memory.set(file.dataset.print, viewed ? "viewed" : null);
  links.get(file).classList.toggle("viewed", viewed);
  file.open = !viewed;
  const listed = files();
  visit((viewed && listed[listed.indexOf(file) + 1]) || file);
}

/** @param {boolean} split */
function setLayout(split) {
  root.classList.toggle("split", split);
  byId("layout").textContent = split ? "Unified" : "Side by side";
}

/** What each key does. Buttons name a key in `data-key`. @type {Record<string, () => void>} */
const keys = {
  j: () => stepFile(1),
  k: () => stepFile(-1),
  n: () => stepFinding(1),
  p: () => stepFinding(-1),
  l: () => stepLink(".on > .tabs a", 1),
  h: () => stepLink(".on > .tabs a", -1),
  "]": () => stepLink("#goals a", 1),
  "[": () => stepLink("#goals a", -1),
  g: () => go("#run"),
  i: () => stepLink(".on > .switch a", 1),
  v: () => markViewed(currentFile()),
  "/": () => byId("filter").focus(),
  "?": () => (byId("keys").open ? byId("keys").close() : byId("keys").showModal()),
  o() {
    const file = currentFile();
    file?.toggleAttribute("open");
    visit(file);
  },
  e() {
    const open = files().some((file) => !file.open);
    files().forEach((file) => file.toggleAttribute("open", open));
  },
  s() {
    setLayout(!root.matches(".split"));
    memory.set("layout", root.matches(".split") ? "split" : "unified");
  },
  t() {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    memory.set("theme", root.dataset.theme);
  },
};

/** @param {KeyboardEvent} event */
function onKey(event) {
  // Many keyboards need AltGr or Option for the brackets.
  const isShortcut = event.metaKey || ((event.ctrlKey || event.altKey) && !"[]".includes(event.key));
  if (event.target === byId("filter")) {
    if (event.key === "Escape") event.target.blur();
    if (event.key === "Enter") {
      event.preventDefault();
      visit(files()[0]);
    }
  } else if (!isShortcut && Object.hasOwn(keys, event.key)) {
    event.preventDefault();
    keys[event.key]();
  }
}

/** Keeps a selection to the column that it starts in. @param {MouseEvent} event */
function onPress(event) {
  const line = event.target.closest(".line");
  const isOld = Boolean(line?.matches(".old, .twin"));
  const file = line?.closest(".paired");
  file?.classList.toggle("from-old", isOld);
  file?.classList.toggle("from-new", !isOld);
}

memory.load();
if (memory.get("theme")) root.dataset.theme = memory.get("theme");

addEventListener("DOMContentLoaded", () => {
  setLayout((memory.get("layout") ?? (innerWidth >= 1400 ? "split" : "unified")) === "split");
  addEventListener("hashchange", route);
  addEventListener("keydown", onKey);
  addEventListener("mousedown", onPress);
  addEventListener("click", ({ target }) => {
    keys[target.closest("[data-key]")?.dataset.key]?.();
    // A link to the current fragment does not change the URL, but should still scroll there.
    if (target.closest("a")?.hash === location.hash) route();
  });
  const onToggle = ({ target }) => target.open && target.parentElement === pane && build(target);
  document.addEventListener("toggle", onToggle, true);
  byId("filter").addEventListener("input", listFiles);
  route();
});
