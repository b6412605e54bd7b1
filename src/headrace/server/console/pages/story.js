// All that is on record of one document.

import { get } from "../api.js";
import { h } from "../dom.js";
import { go, toJob, toStory } from "../links.js";
import { badge, card, facts, field, form, heading, moment, notice, table } from "../parts/basics.js";
import { empty, loaded } from "../parts/states.js";
import { capital, counted, duration } from "../words.js";

const RECORDS = 20;
const TONES = { indexed: "good", failed: "bad", skipped: "plain", deleted: "plain" };

const standing = (state) => badge({ tone: TONES[state] ?? "warn", label: capital(state) });

export function storyPage({ query }) {
  const [id, job, user] = ["id", "job", "user"].map((name) => query.get(name) ?? "");
  const submit = (values) => go(toStory({ id: values.id, job: values.id === id && job, user: values.user.trim() }));
  const body = h("div.stack", null,
    heading("Explain a document"),
    form("ask", submit,
      field("Document id", h("input", { id: "id", name: "id", value: id, required: "", spellcheck: "false", "data-focus": !id })),
      field("Check access for", h("input", { id: "reader", name: "user", value: user, placeholder: "A user name", autocapitalize: "off" })),
      h("button.button.primary", { id: "explain" }, "Explain"),
    ),
    id
      ? loaded(() => stories(id, job, user))
      : empty("document", "Why is it there, or why not?", "A file's id is its path below the source's folder, such as ", h("code", null, "letters/2024.pdf"), "."),
  );
  return { title: "Explain", body };
}

async function stories(id, job, user) {
  const found = await get("explain", { id, job, user });
  if (!found.length) return empty("document", "No job has this document", "It was never listed, or it has been deleted. The id must match exactly.");
  return h("div.stack", null, found.map((explanation) => told(explanation, user)));
}

function told({ story, rules, allowed, verdicts }, user) {
  const reasons = verdicts.map(({ reason }) => capital(reason));
  return card(h("span.id", null, story.id), standing(story.state),
    h("div.stack.padded", null,
      story.reason && notice(TONES[story.state] ?? "warn", `Why it ${story.state === "failed" ? "failed" : "is left out"}`, story.reason),
      user && notice(allowed ? "good" : "warn", `${user} ${allowed ? "finds" : "does not find"} it`, [...new Set(reasons)].join(". ") || "It has no records"),
      facts("facts", [
        ["Job", h("a", { href: toJob(story.job) }, story.job)],
        ["First seen", story.first_seen && moment(story.first_seen)],
        ["Last changed", story.changes && [moment(story.changed), ` (${counted(story.changes, "change")})`]],
        ["Last checked", story.checked && moment(story.checked)],
        ["Changes about every", story.interval && duration(story.interval)],
        ["Attempts", story.attempts],
        ["Next attempt", story.due && moment(story.due)],
        ["Container", story.container],
        ["Version", story.version ? h("code", null, story.version) : "None that can be trusted"],
        ["Access at the source", story.access ? readers(story.access) : "None given"],
      ]),
      Object.keys(rules).length > 0 && facts("rules", Object.entries(rules).map(([token, rule]) => [h("code", null, token), rule])),
    ),
    story.outputs.map(delivery),
  );
}

function delivery({ output, state, reason, steps, records }) {
  const columns = [
    ["Record", (record) => h("code", null, record.key), "whole"],
    ["Part", (record) => record.part || h("span.muted", null, "Whole")],
    ["Readers", (record) => readers(record.access)],
  ];
  return h("div.delivery", null,
    h("div.card-head", null, h("h3", null, steps.map((step) => h("span.muted", null, `${step} → `)), output), standing(state)),
    reason && h("p.lead", null, reason),
    records.length > 0 && table(`Records in ${output}`, columns, records.slice(0, RECORDS)),
    records.length > RECORDS && h("p.lead.more", null, `And ${counted(records.length - RECORDS, "more record")}.`),
  );
}

function readers(tokens) {
  return tokens.length ? h("span.chips", null, tokens.map((token) => h("code.chip", null, token))) : "Closed to all";
}
