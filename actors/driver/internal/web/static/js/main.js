// Shows the page that the address names, and keeps it fresh.

import { Refusal } from "./api.js";
import { h, patch, printable } from "./dom.js";
import { moment } from "./format.js";
import { executorsPage } from "./pages/executors.js";
import { jobPage } from "./pages/job.js";
import { overviewPage } from "./pages/overview.js";
import { taskPage } from "./pages/task.js";
import { here } from "./place.js";
import { watchPointer } from "./pointer.js";
import { watchTheme } from "./theme.js";
import { card, empty } from "./widgets.js";

// A page has load, which fetches its data, and view, which gives {title, content, pause} for it.
const pages = [
  [/^\/$/, overviewPage],
  [/^\/executors$/, executorsPage],
  [/^\/jobs\/([^/]+)$/, jobPage],
  [/^\/jobs\/([^/]+)\/tasks\/(\d+)$/, taskPage],
];
const usualPause = 1000;

const main = document.querySelector("main");
let timer, shownPath, heardAt;
let turn = 0;

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const { path, params } = here();
  const [pattern, page] = pages.find(([pattern]) => pattern.test(path)) ?? [];
  const loading = page ? page.load(params, ...path.match(pattern).slice(1)) : Promise.reject(new Refusal(404, "There is no such page."));
  const [{ value, reason }] = await Promise.allSettled([loading]);
  if (mine !== turn) return;
  let view;
  if (!reason) view = page.view(value, params);
  else if (reason instanceof Refusal && reason.status !== 401 && reason.status !== 503) view = refusalView(reason);
  if (view) show(path, view);
  showConnection(view ? undefined : reason);
  if (!document.hidden) timer = setTimeout(refresh, view?.pause ?? usualPause);
}

const refusalView = ({ message }) => ({
  title: "Nothing to show",
  content: [card({ id: "refusal" }, empty("Nothing to show", message, h("a", { href: "#/" }, "Back to the overview")))],
});

function show(path, { title, content }) {
  document.title = `${printable(title)} · muster`;
  if (path !== shownPath) {
    main.replaceChildren();
    if (shownPath) main.focus({ preventScroll: true });
    scrollTo(0, 0);
    shownPath = path;
    for (const tab of document.querySelectorAll(".top nav a")) tab.ariaCurrent = tab.hash === `#${path}` ? "page" : null;
  }
  patch(main, content);
}

function showConnection(trouble) {
  const status = document.getElementById("connection");
  const notice = document.getElementById("notice");
  if (!trouble) heardAt = Date.now();
  status.className = trouble ? "failed" : "active";
  patch(status, [trouble ? "disconnected" : "live"]);
  notice.hidden = !trouble;
  main.classList.toggle("stale", Boolean(trouble));
  if (!trouble) return;
  const cause = trouble.status === 401
    ? "The token is no longer accepted. Open the link that muster printed when it started."
    : "No answer from the driver: it has stopped, or the local run has ended. The page keeps trying.";
  patch(notice, [cause, heardAt && ` What you see is from ${moment(heardAt)}.`]);
}

addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
// An input's model gives the address for what was typed.
main.addEventListener("change", ({ target }) => {
  if (target.reportValidity()) location.hash = target.model.go(target.value.trim());
});
watchTheme();
watchPointer();
refresh();
