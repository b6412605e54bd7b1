// Small pieces that all pages use. A tone is good, warn, bad, live or plain.

import { h, show } from "../dom.js";
import { toStory } from "../links.js";
import { dateOf, fromNow, sentence, stamp } from "../words.js";
import { icon } from "./icons.js";

const TOAST_MS = 6000;
let toastTimer;

export const heading = (...text) => h("h1", { tabindex: -1 }, text);

export const badge = ({ tone, label }) => h(`span.badge.${tone}`, icon(tone), label);

export const moment = (time) =>
  h("time", { datetime: dateOf(time).toISOString(), title: stamp(time) }, fromNow(time));

export const storyLink = (job, id) => h("a.id", { href: toStory({ id, job }) }, id);

export function card(title, aside, ...body) {
  return h("section.card", h("div.card-head", h("h2", title), aside), body);
}

export function notice(tone, title, text, action) {
  return h(
    `div.notice.${tone}`,
    icon(tone),
    h("div", h("strong", title), text && h("p", text)),
    action,
  );
}

/** Pairs of a name and a value. Those without a value are left out. */
export function facts(style, pairs) {
  return h(
    `dl.${style}`,
    pairs.map(([name, value]) => value && h("div", h("dt", name), h("dd", value))),
  );
}

/** A column is its heading and its cell for a row, and may have a class. */
export function table(label, columns, rows) {
  return h(
    "div.scroll",
    { tabindex: 0, role: "group", "aria-label": label },
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(([name, , style]) => h("th", { scope: "col", class: style }, name)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            columns.map(([, cell, style]) => h("td", { class: style }, cell(row))),
          ),
        ),
      ),
    ),
  );
}

export function field(label, input) {
  return h("label.field", h("span", label), input);
}

/** A form that hands over its named values. */
export function form(style, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  };
  return h(`form.${style}`, { onsubmit }, children);
}

/** Its action runs once at a time, and an error is announced. While `off` it keeps the focus. */
export function button(label, action, { off, ...attributes } = {}) {
  async function onclick({ currentTarget: self }) {
    if (off || self.working) return;
    self.working = true;
    try {
      await action();
    } catch (error) {
      announce(sentence(error.message), "bad");
    }
    self.working = false;
  }
  return h(
    "button.button",
    { type: "button", "aria-disabled": off ? "true" : null, onclick, ...attributes },
    label,
  );
}

/** Show a passing message, which a screen reader speaks. */
export function announce(message, tone = "plain") {
  const toast = document.getElementById("toast");
  show(toast, h("p", tone === "bad" && icon(tone), message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(toast), TOAST_MS);
}
