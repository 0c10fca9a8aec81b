// What fields and buttons do. An element takes part through its model:
//   search(text) gives the address for each change of its text, and go(text) the one for a finished choice
//   copy is a text for the clipboard, reveal the id of an element to scroll to, and check says to ask before a download

import { patch } from "./dom.js";
import { scrollOnArrival } from "./scroll.js";

const typingPause = 150;
let toastTimer;

function toast(text) {
  const element = document.getElementById("toast");
  patch(element, [text]);
  element.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), 1500 + 50 * text.length);
}

async function copy(button) {
  try {
    await navigator.clipboard.writeText(button.model.copy);
    toast("Copied");
  } catch {
    // Over plain HTTP beyond loopback, browsers keep the clipboard from scripts.
    getSelection().selectAllChildren(button.previousElementSibling);
    toast(document.execCommand("copy") ? "Copied" : "Selected; copy it with the keyboard");
  }
}

// A download that the driver refuses would only show as failed, without the driver's reason.
async function download({ href }) {
  try {
    const response = await fetch(href);
    if (!response.ok) return toast((await response.json()).error);
    response.body.cancel();
    Object.assign(document.createElement("a"), { href, download: "" }).click();
  } catch {
    toast("No answer from the driver");
  }
}

export function watchActions(main, { refresh, redraw }) {
  let typingTimer, typingIn;

  // The address always has what a search box has, so the two cannot fall out of step. One search is one step for Back.
  function search(field) {
    const address = field.model.search(field.value.trim());
    if (typingIn === field) history.replaceState(history.state, "", address);
    else history.pushState(history.state, "", address);
    typingIn = field;
    redraw();
    clearTimeout(typingTimer);
    typingTimer = setTimeout(refresh, typingPause);
  }

  addEventListener("hashchange", () => (typingIn = undefined));
  main.addEventListener("input", ({ target }) => target.model?.search && search(target));
  main.addEventListener("keydown", ({ target, key }) => {
    if (key !== "Escape" || !target.model?.search || !target.value) return;
    target.value = "";
    search(target);
  });
  main.addEventListener("change", ({ target }) => {
    if (target.model?.go && target.reportValidity()) location.hash = target.model.go(target.value);
  });
  main.addEventListener("click", (event) => {
    const element = event.target.closest("a, button");
    if (element?.model?.copy) copy(element);
    if (element?.model?.reveal) scrollOnArrival(element.model.reveal);
    if (element?.model?.check) {
      event.preventDefault();
      download(element);
    }
  });
}
