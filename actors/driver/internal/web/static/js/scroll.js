// Back and Forward return to where the reader was. The browser cannot do that itself, since a page is empty until its data arrives.

// positions is by the number that each entry of the history is given.
const positions = new Map();
let entry, wanted, target;

function enter() {
  if (history.state?.entry === undefined) history.replaceState({ entry: Math.random() }, "");
  entry = history.state.entry;
  wanted = { top: positions.get(entry) };
}

// scrollOnArrival has an element brought into view once the next address is shown.
export const scrollOnArrival = (id) => (target = id);

// restoreScroll follows each drawing. arrived says that another page has been drawn.
export function restoreScroll(arrived) {
  if (wanted && (wanted.top !== undefined || arrived)) scrollTo(0, wanted.top ?? 0);
  if (target) document.getElementById(target)?.scrollIntoView();
  wanted = target = undefined;
  positions.set(entry, scrollY);
}

export function watchScroll() {
  history.scrollRestoration = "manual";
  enter();
  addEventListener("hashchange", () => {
    if (!wanted) positions.set(entry, scrollY);
    enter();
  });
}
