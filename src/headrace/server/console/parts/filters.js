// A search's filters: those in force, those that the hits' fields suggest, and one to type.

import { h } from "../dom.js";
import { go, toSearch } from "../links.js";
import { field, form } from "./basics.js";
import { icon } from "./icons.js";

const FIELDS = 5;
const VALUES = 6;
const LONGEST = 80;

export function filters(search, hits) {
  const having = (where) => toSearch({ ...search, where: [...new Set(where)] });
  const adding = (filter) => having([...search.where, filter]);
  const remover = (filter) =>
    h(
      "a.chip.chosen",
      {
        href: having(search.where.filter((other) => other !== filter)),
        "aria-label": `Remove filter ${filter}`,
      },
      filter,
      icon("close"),
    );
  const open = search.where.length > 0 || matchMedia("(width > 760px)").matches;
  return h(
    "details.filters",
    { open },
    h("summary", "Filters"),
    search.where.length > 0 &&
      h("div", h("h2", "In force"), h("div.chips", search.where.map(remover))),
    facets(hits).map(([name, values]) =>
      h(
        "div",
        h("h2", name),
        h(
          "div.chips",
          values.map((value) => h("a.chip", { href: adding(`${name}=${value}`) }, value)),
        ),
      ),
    ),
    form(
      "typed",
      ({ filter }) => go(adding(filter)),
      field(
        "Add a filter",
        h("input", {
          name: "filter",
          placeholder: "field=value",
          required: "",
          pattern: "[^=]+=.*",
          autocapitalize: "off",
        }),
      ),
      h("button.button", "Add"),
    ),
  );
}

/** The fields that best divide the hits, each with its commonest values. */
function facets(hits) {
  const fields = new Map();
  for (const [name, value] of hits.flatMap((hit) => pairs(hit.fields))) {
    const counts = fields.get(name) ?? new Map();
    fields.set(name, counts.set(value, (counts.get(value) ?? 0) + 1));
  }
  return [...fields]
    .map(([name, counts]) => [
      name,
      [...counts].filter(([, count]) => count < hits.length).sort((a, b) => b[1] - a[1]),
    ])
    .filter(([, counts]) => counts.length)
    .sort((a, b) => b[1][0][1] - a[1][0][1])
    .slice(0, FIELDS)
    .map(([name, counts]) => [name, counts.slice(0, VALUES).map(([value]) => value)]);
}

// Sizes and times differ in every document, so they make poor suggestions.
function pairs(fields) {
  const offered = (value) =>
    typeof value === "boolean" ||
    (typeof value === "string" &&
      value &&
      value.length <= LONGEST &&
      !/^\d{4}-\d\d-\d\dT/.test(value));
  return Object.entries(fields)
    .filter(([name]) => !name.includes("="))
    .flatMap(([name, values]) =>
      [...new Set([values].flat())].filter(offered).map((value) => [name, String(value)]),
    );
}
