// All jobs, under one sentence that says whether the indexes are right.

import { h, patch } from "../dom.js";
import { concerns, health } from "../health.js";
import { toJob } from "../links.js";
import { controls, progress, rhythm } from "../parts/activity.js";
import { badge, facts, heading, moment } from "../parts/basics.js";
import { chart, legend, outcome } from "../parts/chart.js";
import { icon } from "../parts/icons.js";
import { empty, loading } from "../parts/states.js";
import { onPulse } from "../pulse.js";
import { counted, number } from "../words.js";

export function overviewPage({ signal }) {
  const body = h("div.stack");
  onPulse(signal, ({ overview, error }) => {
    const jobs = overview?.jobs;
    const [tone, title] = error ? ["plain", "The jobs' state is unknown"] : verdict(jobs);
    patch(
      body,
      h(
        "div.hero",
        h(`div.verdict.${tone}`, icon(tone), heading(title)),
        jobs?.length && totals(jobs),
      ),
      jobs ? list(jobs) : !error && loading(),
    );
  });
  return { title: "Jobs", body };
}

function verdict(jobs) {
  if (!jobs?.length) return ["plain", "Jobs"];
  const toned = (...tones) => jobs.filter((job) => tones.includes(health(job).tone)).length;
  const some = (count, one, many) =>
    `${count} of ${counted(jobs.length, "job")} ${count === 1 ? one : many}`;
  if (toned("bad", "warn"))
    return [
      toned("bad") ? "bad" : "warn",
      `${some(toned("bad", "warn"), "needs", "need")} attention`,
    ];
  if (toned("plain")) return ["plain", `${some(toned("plain"), "has", "have")} not synced yet`];
  if (toned("live")) return ["live", `${some(toned("live"), "is", "are")} syncing`];
  return ["good", "Every index is in step"];
}

function totals(jobs) {
  const total = (name) => number(jobs.reduce((sum, job) => sum + job[name], 0));
  return facts("figures", [
    ["Documents", total("documents")],
    ["Skipped", total("skipped")],
    ["Failed", total("failed")],
    ["Held", total("held")],
  ]);
}

function list(jobs) {
  if (!jobs.length) {
    return h(
      "div.card",
      empty(
        "source",
        "No jobs yet",
        "Add one to ",
        h("code", "headrace.toml"),
        ". It appears here when you save.",
      ),
    );
  }
  return [h("ul.card.jobs", jobs.map(row)), legend()];
}

function row(job) {
  const [last] = job.runs;
  return h(
    "li.job",
    { "data-key": job.job },
    h(
      "div.name",
      h("div.titled", h("h2", h("a", { href: toJob(job.job) }, job.job)), badge(health(job))),
      h("p.muted", counted(job.documents, "document"), " · ", rhythm(job)),
    ),
    h(
      "div.history",
      chart(job.runs, 30),
      h(
        "p.muted.small",
        last ? [outcome(last), " · ", moment(last.started + last.seconds)] : "No runs yet",
      ),
    ),
    controls(job),
    progress(job),
    concerns(job)
      .slice(0, 3)
      .map(({ tone, text, tab, action }) =>
        h(
          `p.concern.${tone}`,
          h("span", text),
          tab && h("a", { href: toJob(job.job, tab) }, action),
        ),
      ),
  );
}
