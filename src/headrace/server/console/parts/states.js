// What stands in for content that is empty, on its way, or not to be had.

import { h, show } from "../dom.js";
import { sentence } from "../words.js";
import { button, heading, notice } from "./basics.js";
import { icon } from "./icons.js";

export function empty(picture, title, ...text) {
  return h("div.empty", icon(picture), h("p.title", title), h("p", text));
}

export function notFound(title) {
  return h(
    "div.empty",
    icon("search"),
    heading(title),
    h("p", h("a", { href: "#/" }, "See all jobs")),
  );
}

export function loading() {
  return h("div.loading", h("span.unseen", "Loading…"), h("i"), h("i"), h("i"));
}

/** An element, and `load(build)` to fill it with what `build` gives. The latest load wins. */
export function slot() {
  const element = h("div.slot", { tabindex: -1 }, loading());
  let turn = 0;

  async function load(build) {
    const mine = ++turn;
    element.setAttribute("aria-busy", true);
    const content = await build().catch((error) => failed(error, () => load(build)));
    if (mine !== turn) return;
    const focused = element.contains(document.activeElement) && document.activeElement;
    element.removeAttribute("aria-busy");
    show(element, content);
    if (focused) (document.getElementById(focused.id) ?? element).focus({ preventScroll: true });
  }

  return [element, load];
}

export function loaded(build) {
  const [element, load] = slot();
  load(build);
  return element;
}

function failed(error, again) {
  return h(
    "div",
    { role: "alert" },
    notice("bad", "This could not be loaded", sentence(error.message), button("Try again", again)),
  );
}
