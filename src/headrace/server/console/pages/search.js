// Searching the embedded index, as the admin or as any user. The address holds the whole search.

import { get } from "../api.js";
import { h, patch } from "../dom.js";
import { go, toSearch } from "../links.js";
import { button, field, form, heading, notice } from "../parts/basics.js";
import { filters } from "../parts/filters.js";
import { hit } from "../parts/hit.js";
import { empty, slot } from "../parts/states.js";
import { onPulse } from "../pulse.js";
import { counted, duration } from "../words.js";

const PAGE = 20;
const MOST = 200;

export function searchPage({ query, signal }) {
  const [q, user, job] = ["q", "user", "job"].map((name) => query.get(name) ?? "");
  const search = { q, user, job, where: query.getAll("where") };
  const jobs = h("select", { id: "job", name: "job" });
  onPulse(signal, ({ overview }) => {
    const names = new Set(["", ...(overview?.jobs ?? []).map((job) => job.job), job]);
    patch(
      jobs,
      [...names].map((name) =>
        h("option", { value: name, selected: name === job }, name || "All jobs"),
      ),
    );
  });
  const submit = (values) => go(toSearch({ ...search, ...values, user: values.user.trim() }));
  const body = h(
    "div.stack",
    heading("Search"),
    form(
      "ask",
      submit,
      field(
        "Words",
        h("input", { id: "q", name: "q", type: "search", value: q, "data-focus": !q }),
      ),
      field("Job", jobs),
      field(
        "View as",
        h("input", {
          id: "user",
          name: "user",
          value: user,
          placeholder: "Admin: sees all",
          autocapitalize: "off",
        }),
      ),
      h("button.button.primary", { id: "find" }, "Search"),
    ),
    q.trim()
      ? results(search)
      : empty(
          "search",
          "See what people would find",
          "Use ",
          h("code", '"a phrase"'),
          " or ",
          h("code", "-without"),
          ". Give a user's name to search with their permissions.",
        ),
  );
  return { title: q ? `${q}: Search` : "Search", body };
}

function results(search) {
  const [element, load] = slot();
  const status = h("p.muted", { role: "status" });

  const find = (limit) =>
    load(async () => {
      const started = performance.now();
      const { hits, suggestion, warnings } = await get("search", { ...search, limit });
      const full = hits.length === limit;
      patch(
        status,
        `${full ? "The best " : ""}${counted(hits.length, "document")}`,
        search.user && [" that ", h("strong", search.user), " may read"],
        " · ",
        h("span.whole", duration((performance.now() - started) / 1000)),
      );
      return h(
        "div.results",
        filters(search, hits),
        h(
          "div.stack",
          warnings.map((warning) => notice("warn", warning)),
          suggestion &&
            h(
              "p.suggestion",
              "Did you mean ",
              h("a", { href: toSearch({ ...search, q: suggestion }) }, suggestion),
              "?",
            ),
          hits.length
            ? h(
                "ol.card.hits",
                hits.map((one) => hit(one, search.user)),
              )
            : h(
                "div.card",
                empty(
                  "search",
                  "Nothing found",
                  "Try other words or fewer filters, or ",
                  h("a", { href: "#/document" }, "ask about one document"),
                  ".",
                ),
              ),
          full && limit < MOST && button("Show more", () => find(limit + PAGE), { id: "more" }),
        ),
      );
    });

  find(PAGE);
  return [status, element];
}
