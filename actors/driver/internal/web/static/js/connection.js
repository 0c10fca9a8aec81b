// Watches whether the driver answers, apart from the pages' own requests, which may be slow or rare.

import { get, route } from "./api.js";

const patience = 2500;

// driver is the latest answer of the route "driver". link.state is "live", "silent", "refused" or, for a local run, "ended".
export const driver = {};
export const link = { state: "live" };

const sleep = (time) => new Promise((wake) => setTimeout(wake, time));

async function ask(changed) {
  let state = "live";
  try {
    const answer = await get("driver", {}, patience);
    for (const name of Object.keys(driver)) delete driver[name];
    Object.assign(driver, answer);
  } catch (error) {
    state = error.status === 401 ? "refused" : "silent";
  }
  if (link.state === "ended" || link.state === state) return;
  link.state = state;
  changed();
}

// A local run waits a moment at its end for the pages that hold this request open.
async function awaitEnd(changed, fetchLastState) {
  while (link.state !== "ended") {
    const hangUp = new AbortController();
    try {
      const response = await fetch(route("end"), { signal: hangUp.signal });
      if (response.ok && !(await response.body.getReader().read()).done) {
        await fetchLastState();
        link.state = "ended";
        changed();
      }
    } catch {
      // The driver's silence is shown all the same.
    }
    hangUp.abort();
    await sleep(2000);
  }
}

async function keepAsking(changed, fetchLastState) {
  for (let awaitsEnd = false; link.state !== "ended"; ) {
    if (driver.local && !awaitsEnd) awaitsEnd = awaitEnd(changed, fetchLastState);
    await sleep(driver.busy ? 2000 : 1000);
    if (!document.hidden) await ask(changed);
  }
}

// watchConnection resolves after the first try. It calls changed when link.state has.
export async function watchConnection(changed, fetchLastState) {
  await ask(() => {});
  keepAsking(changed, fetchLastState);
}
