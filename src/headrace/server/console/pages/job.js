// One job: its name, buttons and tabs, around the tab that is open.

import { h, patch, show } from "../dom.js";
import { health } from "../health.js";
import { toJob } from "../links.js";
import { controls, progress, rhythm } from "../parts/activity.js";
import { badge, heading } from "../parts/basics.js";
import { loading, notFound } from "../parts/states.js";
import { onPulse } from "../pulse.js";
import { number } from "../words.js";
import { failuresTab } from "./failures.js";
import { heldTab } from "./held.js";
import { summaryTab } from "./summary.js";
import { verifyTab } from "./verify.js";

// A tab takes the job's name, and gives its `body` and an `update(job)` to call after each poll.
const TABS = [
  { path: "", label: "Summary", open: summaryTab },
  { path: "failures", label: "Failures", open: failuresTab, count: "failed", tone: "bad" },
  { path: "held", label: "Held", open: heldTab, count: "held", tone: "warn" },
  { path: "verify", label: "Verify", open: verifyTab },
];

export function jobPage({ path: [, name, tabPath], signal }) {
  const tab = TABS.find(({ path }) => path === tabPath) ?? TABS[0];
  const [head, content] = [h("div.stack"), h("div")];
  let opened;
  onPulse(signal, ({ overview, error }) => {
    const job = overview?.jobs.find((job) => job.job === name);
    if (!job) {
      opened = null;
      show(content);
      return patch(head, overview ? notFound("There is no such job") : !error && loading());
    }
    patch(head, top(job), progress(job), tabs(job, tab));
    if (!opened) show(content, (opened = tab.open(name)).body);
    opened.update(job);
  });
  return { title: `${name}: ${tab.label}`, body: h("div.stack", head, content) };
}

function top(job) {
  return h(
    "div.hero",
    h("div", h("div.titled", heading(job.job), badge(health(job))), h("p.muted", rhythm(job))),
    controls(job),
  );
}

function tabs(job, current) {
  return h(
    "nav.tabs",
    { "aria-label": "Job" },
    TABS.map((tab) =>
      h(
        "a",
        {
          id: `tab-${tab.label}`,
          href: toJob(job.job, tab.path),
          "aria-current": tab === current && "page",
        },
        tab.label,
        job[tab.count] && h(`span.badge.${tab.tone}`, number(job[tab.count])),
      ),
    ),
  );
}
