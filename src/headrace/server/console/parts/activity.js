// What a job is doing, and the buttons that steer it.

import { jobPath, post } from "../api.js";
import { h } from "../dom.js";
import { busy } from "../health.js";
import { refresh } from "../pulse.js";
import { number } from "../words.js";
import { announce, button, moment } from "./basics.js";
import { icon } from "./icons.js";

export async function command(job, verb, news, body) {
  await post(jobPath(job, verb), body);
  announce(`${job}: ${news}`);
  await refresh();
}

export function controls(job) {
  const control = (picture, label, verb, news, off) =>
    button([icon(picture), label], () => command(job.job, verb, news), {
      off,
      "aria-label": `${label}: ${job.job}`,
    });
  return h(
    "div.actions",
    job.paused
      ? control("run", "Resume", "resume", "Resumed")
      : (job.schedule || job.watch || job.push) && control("pause", "Pause", "pause", "Paused"),
    control("retry", "Run now", "run", "Sync requested", busy(job) || job.state === "broken"),
  );
}

/** When the job runs by itself. */
export function rhythm(job) {
  if (job.paused) return h("span.paused", icon("pause"), "Paused");
  if (job.watch) return "Watching for changes";
  if (job.next_run) return h("span", { title: job.schedule }, "Next run ", moment(job.next_run));
  if (job.schedule) return `Schedule: ${job.schedule}`;
  return job.push ? "Takes pushed records" : "Runs on request";
}

export function progress(job) {
  if (!busy(job)) return null;
  const { done, found } = job.progress ?? {};
  const doing = { queued: "Waiting for its turn", verifying: "Verifying", running: "Syncing" }[
    job.state
  ];
  return h(
    "div.progress",
    h("span", icon("live"), doing, found && `: ${number(done)} of ${number(found)} found so far`),
    h("progress", { max: found || 1, value: done ?? 0, "aria-label": `Progress of ${job.job}` }),
    button("Cancel", () => command(job.job, "cancel", "Cancelling"), {
      class: "button quiet",
      "aria-label": `Cancel: ${job.job}`,
    }),
  );
}
