// What is said about executors that are missing or in trouble.

import { driver } from "./connection.js";
import { copyable, cure, drainCure } from "./cures.js";
import { h } from "./dom.js";
import { moment, plural, roughly } from "./format.js";
import { hostLink, jobLink, link } from "./place.js";
import { card, empty, pill } from "./widgets.js";

export const noExecutors = (lost) =>
  !driver.local && card({ id: "no-executors" }, empty(
    lost ? "Every executor has been lost" : "The cluster has no executor",
    "Jobs wait until one joins. Run this on a machine that should do work and can read the secret's file:", copyable(driver.join ?? "muster executor")));

// explanation says what is wrong with an executor, if anything.
export const explanation = (e) => [
  // Of one that ended while no driver ran, nothing but its name is known.
  e.lost && h("p", e.cpus > 0 ? `Last heard at ${moment(e.lost)}.` : `Gone since before the driver started, at ${moment(e.lost)}.`),
  e.state === "unreachable" && h("p", "Its connection has broken. Its tasks run elsewhere unless it is back soon."),
  e.excluded_seconds > 0 && h("p", `Avoided for ${roughly(e.excluded_seconds)} more, since tasks failed here and succeeded elsewhere.`),
  (e.faults ?? []).map(({ job, reason }) => h("p", job && ["For ", h("a", { href: jobLink(job) }, `job ${job}`), ": "], reason)),
];

function cureFor(e) {
  if (e.state === "lost") return cure("To bring it back, run on that host:", driver.join);
  return (e.state === "sick" || e.state === "excluded") && drainCure("To take it out of the cluster:", e.id);
}

export const troubleCard = ({ count, executors }) =>
  count > 0 && card({ id: "trouble", title: "Hosts in trouble", tools: count > executors.length && h("a", { href: link("/executors") }, plural(count, "executor")) },
    h("ul.items", executors.map((e, at) => h("li", { "data-key": e.id },
      h("span", e.state === "active" ? pill("straggler", "avoided") : pill(e.state)),
      h("div.stack", h("div", h("a", { href: hostLink(e.host) }, h("b", e.host)), explanation(e)),
        // All lost executors have the same cure.
        !(e.lost && executors[at + 1]?.lost) && cureFor(e))))));
