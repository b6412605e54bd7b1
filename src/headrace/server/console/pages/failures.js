// Failed and skipped documents, grouped by cause.

import { get, jobPath } from "../api.js";
import { h } from "../dom.js";
import { command } from "../parts/activity.js";
import { button, card, moment, storyLink } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { pager } from "../parts/pager.js";
import { empty, slot } from "../parts/states.js";
import { recordStamp } from "../pulse.js";
import { counted, number } from "../words.js";

const PAGE = 20;
const REST = "other reasons"; // the server's group for all causes past the hundredth

export function failuresTab(name) {
  const [body, load] = slot();
  const opened = new Set(); // a run that ends must not fold what is being read
  let shown;

  async function build() {
    const { failed, skipped, failures, skips } = await get(jobPath(name, "failures"));
    const retry = button([icon("retry"), "Retry all"], () => command(name, "retry", "Retrying"), {
      id: "retry",
      class: "button primary",
    });
    return h(
      "div.stack",
      failed
        ? card(
            `${counted(failed, "document")} failed`,
            retry,
            h("p.lead", "They keep their earlier records until a sync succeeds."),
            causes("failed", failures, failed),
          )
        : h(
            "div.card",
            empty(
              "good",
              "No failures",
              "A document that cannot be fetched, processed or sent would be listed here.",
            ),
          ),
      skipped &&
        card(
          `${counted(skipped, "document")} skipped`,
          null,
          h("p.lead", "They are left out until they change, or the configuration does."),
          causes("skipped", skips, skipped),
        ),
    );
  }

  function causes(state, groups, total) {
    const grouped = groups.reduce((sum, { count }) => sum + count, 0);
    const partial = grouped < total;
    return [
      groups.map(({ reason, count }, index) =>
        group(
          state,
          `${state}-${index}`,
          reason,
          `${number(count)}${partial ? "+" : ""}`,
          reason === REST ? null : reason,
        ),
      ),
      partial &&
        group(
          state,
          `${state}-all`,
          `All of them. The causes above are those of the first ${number(grouped)}.`,
          number(total),
          null,
        ),
    ];
  }

  function group(state, id, title, count, reason) {
    const key = `${state} ${title}`;
    function ontoggle() {
      if (!details.open) return opened.delete(key);
      opened.add(key);
      if (details.children.length === 1)
        details.append(
          pager(
            (after) => page(state, reason, after),
            (one) => line(one, !reason),
          ),
        );
    }
    const details = h(
      "details.cause",
      { open: opened.has(key), ontoggle },
      h(
        "summary",
        { id },
        h("span.reason", title),
        h(`span.badge.${state === "failed" ? "bad" : "plain"}`, count),
      ),
    );
    return details;
  }

  // The server looks through only so many documents for one answer, and may find none.
  async function page(state, reason, after) {
    const { documents, next } = await get(jobPath(name, "documents"), {
      state,
      reason,
      after,
      limit: PAGE,
    });
    return documents.length || !next || !body.isConnected
      ? { items: documents, next }
      : page(state, reason, next);
  }

  function line({ id, reason, attempts, due }, withReason) {
    const waits = due && new Date(due) > Date.now();
    return [
      storyLink(name, id),
      h(
        "span.muted.small",
        withReason && `${reason} `,
        attempts && counted(attempts, "attempt"),
        waits && [" · next ", moment(due)],
      ),
    ];
  }

  function update(job) {
    if (recordStamp(job) !== shown) load(build);
    shown = recordStamp(job);
  }

  return { body, update };
}
