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

// A reason may also quote a job's name, so only plain words count as a command.
const commandInText = /`(muster [a-z]+(?: [\w.,:=-]+)*)`/g;

// withCures shows one of the driver's sentences, and below it the last command that it names.
export function withCures(text) {
  const command = [...text.matchAll(commandInText)].at(-1)?.[1];
  const sentence = text.split(commandInText).map((part, at) => (at % 2 ? h("code", part) : part));
  return [h("p", sentence), Boolean(command) && !driver.local && copyable(command === "muster executor" ? driver.join : command)];
}
