// Reading a job's outputs back, and repairing what differs from the ledger.

import { jobPath, post } from "../api.js";
import { h, patch } from "../dom.js";
import { DRIFTS, driftOf } from "../health.js";
import { announce, badge, button, card, storyLink, table } from "../parts/basics.js";
import { confirmed } from "../parts/confirm.js";
import { empty } from "../parts/states.js";
import { refresh } from "../pulse.js";
import { capital, number } from "../words.js";

const COLUMNS = [
  ["Output", (drift) => h("strong", drift.output), "whole"],
  [
    "Result",
    (drift) => [badge(result(drift)), drift.problem && h("p.muted.small.problem", drift.problem)],
  ],
  ...["checked", ...DRIFTS].map((name) => [
    capital(name),
    (drift) => number(drift[name]),
    "numeric",
  ]),
];

function result(drift) {
  if (driftOf(drift)) return { tone: "bad", label: drift.problem ? "Unverified" : "Drifted" };
  return { tone: "good", label: differs(drift) ? "Repaired" : "Exact" };
}

const differs = (drift) => DRIFTS.some((name) => drift[name]);

export function verifyTab(name) {
  const body = h("div");
  let job, working;

  async function verify(repair) {
    working = true;
    draw();
    try {
      const drifts = await post(jobPath(name, repair ? "verify?repair=true" : "verify"));
      await refresh();
      announce(
        drifts.some(driftOf)
          ? `${name}: Not every output is exact`
          : `${name}: Every output is exact`,
      );
    } finally {
      working = false;
      draw();
    }
  }

  async function repair() {
    const consequence =
      "Missing and different records are sent again. This job's extra records are deleted.";
    if (await confirmed(`Repair the outputs of ${name}?`, consequence, "Repair"))
      await verify(true);
  }

  function draw() {
    const { drifts } = job;
    const off = working || ["verifying", "broken"].includes(job.state);
    const examples = [...new Set(drifts?.flatMap((drift) => drift.examples))];
    patch(
      body,
      card(
        "Verify the outputs",
        h(
          "div.actions",
          drifts?.some((drift) => differs(drift) && !drift.repaired) &&
            button("Repair", repair, { off }),
          button(working ? "Verifying…" : "Verify now", () => verify(false), {
            off,
            class: "button primary",
          }),
        ),
        h(
          "p.lead",
          "Every record is read back and compared with what was sent. Verifying changes nothing.",
        ),
        drifts
          ? table("Last verification", COLUMNS, drifts)
          : empty(
              "output",
              "Not verified since the server started",
              "It finds records that were lost, added or altered by anything but Headrace.",
            ),
        examples.length > 0 && [
          h("h3", "Some of the documents concerned"),
          h(
            "ul.rows",
            examples.map((id) => h("li", storyLink(name, id))),
          ),
        ],
      ),
    );
  }

  function update(latest) {
    job = latest;
    draw();
  }

  return { body, update };
}
