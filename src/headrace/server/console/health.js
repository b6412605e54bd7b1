// Whether a job's indexes are right, and if not, why. Every page asks here.

import { counted, number, tally } from "./words.js";

export const DRIFTS = ["missing", "extra", "different", "unconfirmed"];

export const busy = (job) => ["queued", "running", "verifying"].includes(job.state);

/** What is wrong with an output that was read back, or "". */
export const driftOf = (drift) => drift.problem ?? (drift.repaired ? "" : tally(drift, DRIFTS));

/** What keeps a job out of step, the gravest first. `tab` and `action` lead to the remedy. */
export function concerns(job) {
  const bad = (label, text, tab, action) => ({ tone: "bad", label, text, tab, action });
  const found = [
    job.problem && bad("Cannot run", job.problem),
    ...(job.runs[0]?.problems ?? [])
      .filter((text) => text !== job.problem)
      .map((text) => bad("Incomplete", text)),
    job.failed &&
      bad(
        `${number(job.failed)} failed`,
        `${counted(job.failed, "document")} could not be synced`,
        "failures",
        "See why",
      ),
    ...(job.drifts ?? [])
      .filter(driftOf)
      .map((drift) =>
        bad(
          drift.problem ? "Unverified" : "Drifted",
          `${drift.output}: ${driftOf(drift)}`,
          "verify",
          "Inspect",
        ),
      ),
    job.held && {
      ...bad(
        `${number(job.held)} held`,
        `${counted(job.held, "deletion")} held for your review`,
        "held",
        "Review",
      ),
      tone: "warn",
    },
  ].filter(Boolean);
  if (found.length || job.ok || busy(job)) return found;
  const text =
    "The last sync was cut short, or is running elsewhere. The next one completes its work.";
  return [{ tone: "warn", label: "Unfinished", text }];
}

/** The job in a word. It is "In step" only on the evidence of a finished sync. */
export function health(job) {
  const [gravest] = concerns(job);
  if (gravest) return gravest;
  if (job.state === "running" || !job.ok) return { tone: "live", label: "Syncing" };
  return job.runs.length
    ? { tone: "good", label: "In step" }
    : { tone: "plain", label: "Not synced yet" };
}
