// A job's concerns, counts, pipeline and recent runs.

import { get, jobPath } from "../api.js";
import { h, patch } from "../dom.js";
import { concerns } from "../health.js";
import { toJob } from "../links.js";
import { badge, card, facts, moment, notice, table } from "../parts/basics.js";
import { chart, largest, legend } from "../parts/chart.js";
import { pipeline } from "../parts/pipeline.js";
import { empty, slot } from "../parts/states.js";
import { pulse, recordStamp } from "../pulse.js";
import { capital, counted, duration, number, stamp } from "../words.js";

const COUNTS = ["added", "updated", "deleted", "unchanged", "skipped", "failed", "held"];

const COLUMNS = [
  ["Started", (run) => stamp(run.started), "whole"],
  [
    "Result",
    (run) => [
      badge(
        run.ok
          ? { tone: "good", label: "In step" }
          : { tone: run.failed || !run.held ? "bad" : "warn", label: "Out of step" },
      ),
      run.problems.length > 0 && h("p.muted.small.problem", run.problems[0]),
    ],
  ],
  ...COUNTS.map((name) => [
    capital(name),
    (run) => (run[name] ? number(run[name]) : h("span.muted", "–")),
    "numeric",
  ]),
  ["Took", (run) => duration(run.seconds), "numeric"],
];

export function summaryTab(name) {
  const [state, history] = [h("div.stack"), h("div")];
  const [drawing, load] = slot();
  let shown;

  function update(job) {
    patch(
      state,
      concerns(job).map((concern) => advice(job, concern)),
      figures(job),
    );
    patch(history, runs(job.runs));
    const now = [recordStamp(job), job.problem, pulse.overview.problem].join();
    if (now !== shown) load(() => (job.state === "broken" ? unbuilt() : drawn(name)));
    shown = now;
  }

  return { body: h("div.stack", state, card("Pipeline", null, drawing), history), update };
}

function advice(job, { tone, label, text, tab, action }) {
  return tab
    ? notice(tone, text, null, h("a.button", { href: toJob(job.job, tab) }, action))
    : notice(tone, label, text);
}

function figures(job) {
  return facts("figures.card", [
    ["Documents", number(job.documents)],
    ["Skipped", number(job.skipped)],
    ["Failed", number(job.failed)],
    ["Last complete listing", job.listed ? moment(job.listed) : "Never"],
  ]);
}

const unbuilt = async () =>
  empty("step", "No pipeline", "It is drawn once the job's settings are right.");

async function drawn(name) {
  const [root, [last]] = await Promise.all([
    get(jobPath(name, "pipeline")),
    get(jobPath(name, "runs"), { limit: 1 }),
  ]);
  const notes = [
    ...(last?.notes ?? []),
    ...(last?.omissions ?? []).map(
      ({ reason, count }) =>
        `${counted(count, "document")} indexed without some members: ${reason}`,
    ),
  ];
  return [
    pipeline(root, last?.steps ?? {}),
    notes.length > 0 &&
      h(
        "ul.rows.muted",
        notes.map((note) => h("li", note)),
      ),
  ];
}

function runs(all) {
  if (!all.length)
    return card(
      "Recent runs",
      null,
      empty("run", "No runs yet", "Choose Run now to start the first."),
    );
  return card(
    "Recent runs",
    legend(),
    h(
      "div.plot",
      h(
        "p.muted.small",
        `Changes in each run: up to ${number(largest(all))}, on a square-root scale`,
      ),
      chart(all, 110),
    ),
    table("Recent runs", COLUMNS, all),
  );
}
