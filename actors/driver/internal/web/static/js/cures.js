// Commands that would cure a problem. The page changes nothing itself, so it offers them for copying.

import { driver } from "./connection.js";
import { h, printable } from "./dom.js";

// quote makes a text one word of a shell.
export function quote(text) {
  if (/^[\w.,:/@%+=-]+$/.test(text)) return text;
  if (printable(text) === text && !/[\t\n]/.test(text)) return `'${text.replaceAll("'", "'\\''")}'`;
  const bytes = [...new TextEncoder().encode(text)];
  return `$'${bytes.map((byte) => (/[\w .-]/.test(String.fromCharCode(byte)) ? String.fromCharCode(byte) : `\\x${byte.toString(16).padStart(2, "0")}`)).join("")}'`;
}

export const copyable = (text) =>
  h("div.copyable", h("code", text), h("button", { type: "button", "aria-label": `Copy ${printable(text)}`, model: { copy: text } }, "Copy"));

// A local run has no driver that a command could reach.
export const cure = (purpose, command) => !driver.local && Boolean(command) && h("div.cure", h("span.facts", purpose), copyable(command));

export const drainCure = (purpose, idOrHost) => cure(purpose, `muster drain ${idOrHost.startsWith("-") ? "-- " : ""}${quote(idOrHost)}`);

// canRetry says whether the driver would take a retry of a job's failed tasks.
export const canRetry = (job) =>
  job.python !== "attached" && (job.sealed || !job.ended) && (!job.needs.gang || (Boolean(job.ended) && job.succeeded === 0));

// A reason may also quote users' text, so only plain words count as a command, and none that removes anything.
const commandInText = /`(muster (?:executors?|resume|retry|update)(?: [\w.,:=-]+)*)`/g;

// withCures shows one of the driver's sentences, and below it the last command that it names. A local run's lacks the advice.
export function withCures(text) {
  if (driver.local) return h("p", text.split("; ").filter((clause) => !clause.match(commandInText) && !clause.endsWith("would help")).join("; "));
  const command = [...text.matchAll(commandInText)].at(-1)?.[1];
  const sentence = text.split(commandInText).map((part, at) => (at % 2 ? h("code", part) : part));
  return [h("p", sentence), Boolean(command) && copyable(command === "muster executor" ? driver.join : command)];
}
