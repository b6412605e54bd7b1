// All that is on record of one document.

import { get } from "../api.js";
import { h } from "../dom.js";
import { go, toJob, toStory } from "../links.js";
import {
  badge,
  card,
  facts,
  field,
  form,
  heading,
  moment,
  notice,
  table,
} from "../parts/basics.js";
import { empty, loaded } from "../parts/states.js";
import { capital, counted, duration } from "../words.js";

const RECORDS = 20;
const TONES = { indexed: "good", failed: "bad", skipped: "plain", deleted: "plain" };

const stateBadge = (state) => badge({ tone: TONES[state] ?? "warn", label: capital(state) });

export function storyPage({ query }) {
  const [id, job, user] = ["id", "job", "user"].map((name) => query.get(name) ?? "");
  const submit = (values) =>
    go(toStory({ id: values.id, job: values.id === id && job, user: values.user.trim() }));
  const body = h(
    "div.stack",
    heading("Explain a document"),
    form(
      "ask",
      submit,
      field(
        "Document id",
        h("input", {
          id: "id",
          name: "id",
          value: id,
          required: "",
          spellcheck: "false",
          "data-focus": !id,
        }),
      ),
      field(
        "Check access for",
        h("input", {
          id: "reader",
          name: "user",
          value: user,
          placeholder: "A user name",
          autocapitalize: "off",
        }),
      ),
      h("button.button.primary", { id: "explain" }, "Explain"),
    ),
    id
      ? loaded(() => stories(id, job, user))
      : empty(
          "document",
          "Why is it there, or why not?",
          "A file's id is its path below the source's folder, such as ",
          h("code", "letters/2024.pdf"),
          ".",
        ),
  );
  return { title: "Explain", body };
}

async function stories(id, job, user) {
  const found = await get("explain", { id, job, user });
  if (!found.length)
    return empty(
      "document",
      "No job has this document",
      "It was never listed, or it has been deleted. The id must match exactly.",
    );
  return h(
    "div.stack",
    found.map((explanation) => told(explanation, user)),
  );
}

function told({ story, rules, allowed, verdicts }, user) {
  const reasons = verdicts.map(({ reason }) => capital(reason));
  return card(
    h("span.id", story.id),
    stateBadge(story.state),
    h(
      "div.stack.padded",
      story.reason &&
        notice(
          TONES[story.state] ?? "warn",
          `Why it ${story.state === "failed" ? "failed" : "is left out"}`,
          story.reason,
        ),
      user &&
        notice(
          allowed ? "good" : "warn",
          `${user} ${allowed ? "finds" : "does not find"} it`,
          [...new Set(reasons)].join(". ") || "It has no records",
        ),
      facts("facts", [
        ["Job", h("a", { href: toJob(story.job) }, story.job)],
        ["First seen", story.first_seen && moment(story.first_seen)],
        ["Last changed", story.changes && moment(story.changed)],
        ["Changes", story.changes],
        ["Mean time between them", story.interval && duration(story.interval)],
        ["Last checked", story.checked && moment(story.checked)],
        ["Attempts", story.attempts],
        ["Next attempt", story.due && moment(story.due)],
        ["Container", story.container],
        ["Version", story.version ? h("code", story.version) : "None that can be trusted"],
        ["Access at the source", story.access ? readers(story.access) : "None given"],
      ]),
      Object.keys(rules).length > 0 &&
        facts(
          "rules",
          Object.entries(rules).map(([token, rule]) => [h("code", token), rule]),
        ),
    ),
    story.outputs.map(delivery),
  );
}

function delivery({ output, state, reason, steps, records }) {
  const columns = [
    ["Part", (record) => record.part || h("span.muted", "Whole")],
    ["Readers", (record) => readers(record.access), "whole"],
    ["Record", (record) => h("code", record.key), "whole"],
  ];
  return h(
    "div.delivery",
    h(
      "div.card-head",
      h(
        "h3",
        steps.map((step) => h("span.muted", `${step} → `)),
        output,
      ),
      stateBadge(state),
    ),
    reason && h("p.lead", reason),
    records.length > 0 && table(`Records in ${output}`, columns, records.slice(0, RECORDS)),
    records.length > RECORDS &&
      h("p.lead.more", `And ${counted(records.length - RECORDS, "more record")}.`),
  );
}

function readers(tokens) {
  return tokens.length
    ? h(
        "span.chips",
        tokens.map((token) => h("code.chip", token)),
      )
    : "Closed to all";
}
