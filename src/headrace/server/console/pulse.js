// The one poll, which every page shares. It rests while the tab is hidden.

import { get } from "./api.js";
import { busy } from "./health.js";

export const RUNS = 30;
const BUSY_MS = 700;
const IDLE_MS = 2500;

/** `overview` is the last answer, `heard` its time, and `error` why there is no newer one. */
export const pulse = { overview: null, heard: null, error: null };

const listeners = new Set();
let timer;
let turn = 0;
let started = false;

export function startPulse() {
  if (started) return;
  started = true;
  refresh();
}

export function stopPulse() {
  started = false;
  Object.assign(pulse, { overview: null, heard: null, error: null });
  refresh();
}

/** Call `listener` now and after each poll, until `signal` aborts. */
export function onPulse(signal, listener) {
  if (signal.aborted) return;
  listeners.add(listener);
  signal.addEventListener("abort", () => listeners.delete(listener));
  listener(pulse);
}

export async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  if (!started || document.hidden) return;
  const news = await overview().then(
    (overview) => ({ overview, heard: new Date(), error: null }),
    (error) => ({ error }),
  );
  if (mine !== turn) return;
  Object.assign(pulse, news);
  timer = setTimeout(refresh, !pulse.error && pulse.overview.jobs.some(busy) ? BUSY_MS : IDLE_MS);
  [...listeners].forEach((listener) => listeners.has(listener) && listener(pulse));
}

/** It changes when a run has changed what is on record of the job. */
export const recordStamp = (job) => [job.runs[0]?.started, job.failed, job.held].join();

// Earlier runs are asked for only when there is a new one.
async function overview() {
  const known = pulse.overview;
  if (known) {
    const brief = await get("jobs");
    const latest = ({ jobs }) => jobs.map((job) => [job.job, job.runs[0]?.started]).join();
    if (latest(brief) === latest(known)) {
      brief.jobs.forEach((job, index) => (job.runs = known.jobs[index].runs));
      return brief;
    }
  }
  return get("jobs", { runs: RUNS });
}

document.addEventListener("visibilitychange", refresh);
