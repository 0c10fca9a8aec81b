// Shows the page that the address names, and keeps it fresh.

import { watchActions } from "./actions.js";
import { Refusal, forget, get, recall } from "./api.js";
import { driver, link, watchConnection } from "./connection.js";
import { h, patch, printable } from "./dom.js";
import { moment } from "./format.js";
import { executorsPage } from "./pages/executors.js";
import { jobPage } from "./pages/job.js";
import { overviewPage } from "./pages/overview.js";
import { taskPage } from "./pages/task.js";
import { usagePage } from "./pages/usage.js";
import { here } from "./place.js";
import { watchPointer } from "./pointer.js";
import { restoreScroll, watchScroll } from "./scroll.js";
import { card, empty } from "./widgets.js";

// A page has load, which fetches its data with the function that it is given, and view, which gives {title, content, pause} for that.
const pages = [
  [/^\/$/, overviewPage],
  [/^\/executors$/, executorsPage],
  [/^\/usage$/, usagePage],
  [/^\/jobs\/([^/]+)$/, jobPage],
  [/^\/jobs\/([^/]+)\/tasks\/(\d+)$/, taskPage],
];
const noPage = { load: () => Promise.reject(new Refusal(404, "There is no such page.")) };
const usualPause = 1000;

const main = document.querySelector("main");
let timer, shownPath;
// redraw shows the same data again, under the address as it is then.
let redraw = () => {};
let turn = 0;

function pageAt({ path, params }) {
  const [pattern, page] = pages.find(([pattern]) => pattern.test(path)) ?? [/()/, noPage];
  return { view: page.view, load: (fetcher) => page.load(fetcher, params, ...path.match(pattern).slice(1)) };
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const place = here();
  const page = pageAt(place);
  const [{ value, reason }] = link.state === "live" ? await Promise.allSettled([page.load(get)]) : [{ reason: link.state }];
  const refused = reason instanceof Refusal && reason.status !== 401 && reason.status !== 503;
  const earlier = reason && !refused ? await recall(page.load) : undefined;
  if (mine !== turn) return;
  let view = () => page.view(value ?? earlier.data, here().params);
  if (refused) view = () => nothingToShow(reason.message);
  else if (reason && !earlier) view = () => nothingToShow(link.state === "ended" ? "The run has ended, and this view was not kept." : "This view cannot be loaded until the driver answers.");
  redraw = () => show(place.path, view());
  const { pause = usualPause } = redraw();
  showConnection(Boolean(reason) && !refused, earlier?.at);
  if (!document.hidden && link.state === "live") timer = setTimeout(refresh, pause);
}

const nothingToShow = (message) => ({
  title: "Nothing to show",
  content: [card({ id: "refusal" }, empty("Nothing to show", message, h("a", { href: "#/" }, "Back to the overview")))],
});

function show(path, view) {
  document.title = `${printable(view.title)} · muster`;
  const arrived = path !== shownPath;
  if (arrived) {
    main.replaceChildren();
    if (shownPath) main.focus({ preventScroll: true });
    shownPath = path;
    for (const tab of document.querySelectorAll(".top nav a")) tab.ariaCurrent = tab.hash === `#${path}` ? "page" : null;
  }
  patch(main, view.content);
  restoreScroll(arrived);
  return view;
}

const troubles = {
  silent: "No answer from the driver. The page keeps trying.",
  refused: "The token is no longer accepted. Open the link that muster printed when it started.",
  ended: "The run has ended, and its server with it. This is its final state.",
};

function showConnection(failed, asOf) {
  const state = failed && link.state === "live" ? "silent" : link.state;
  const status = document.getElementById("connection");
  const notice = document.getElementById("notice");
  status.className = { live: "active", ended: "none" }[state] ?? "failed";
  patch(status, [{ live: "live", ended: "ended" }[state] ?? "disconnected"]);
  document.getElementById("usage-tab").hidden = Boolean(driver.local);
  main.classList.toggle("stale", state !== "live" && state !== "ended");
  notice.hidden = state === "live";
  notice.className = state;
  const standbys = state === "silent" ? (driver.drivers ?? []).slice(1).map(({ host }) => host) : [];
  const takeover = standbys.length > 0 && ` If it has ended, a standby takes over on ${[...new Set(standbys)].join(" or ")}, and serves this page there.`;
  patch(notice, [troubles[state], takeover, asOf && state !== "ended" && ` What you see is from ${moment(asOf)}.`]);
}

// fetchLastState keeps what a reader is likely to want once a local run is gone: this view, the jobs and some failed tasks.
async function fetchLastState() {
  clearTimeout(timer);
  turn++;
  forget();
  const load = (path, params = {}) => pageAt({ path, params }).load(get).catch(() => {});
  const [, overview] = await Promise.all([load(here().path, here().params), load("/")]);
  await Promise.all((overview?.list.jobs ?? []).slice(0, 2).map(async ({ id }) => {
    const failed = (await load(`/jobs/${id}`))?.job.failures?.flatMap((group) => group.tasks) ?? [];
    await Promise.all(failed.slice(0, 10).map((task) => load(`/jobs/${id}/tasks/${task}`)));
  }));
}

watchScroll();
watchPointer();
watchActions(main, { refresh, redraw: () => redraw() });
await watchConnection(refresh, fetchLastState);
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
