// Deletions that wait for the operator's word. A confirmation names the very set that was shown.

import { get, jobPath } from "../api.js";
import { h } from "../dom.js";
import { command } from "../parts/activity.js";
import { button, card, notice, storyLink } from "../parts/basics.js";
import { confirmed } from "../parts/confirm.js";
import { pager } from "../parts/pager.js";
import { empty, slot } from "../parts/states.js";
import { recordStamp } from "../pulse.js";
import { counted } from "../words.js";

const PAGE = 25;

export function heldTab(name) {
  const [body, load] = slot();
  const read = (query) => get(jobPath(name, "held"), query);
  let shown, reviewed;

  async function build() {
    const { count, review } = await read({ limit: 1 });
    const changed = reviewed && review !== reviewed;
    reviewed = review;
    if (!count) {
      return h(
        "div.card",
        empty(
          "good",
          "No deletions are held",
          "When most of a source vanishes at once, its deletions wait here for your word.",
        ),
      );
    }
    const documents = counted(count, "document");
    return h(
      "div.stack",
      changed &&
        h(
          "div",
          { role: "alert" },
          notice("warn", "This list has changed since you opened it. Review it again."),
        ),
      card(
        `${documents} gone from the source`,
        button(`Delete ${documents}`, () => remove(documents, review), {
          id: "delete",
          class: "button danger",
        }),
        h(
          "p.lead",
          "The source lost so much at once that nothing was deleted, and these can still be found. ",
          "If that is a mistake, such as a share that is not mounted, put it right and run the job.",
        ),
        pager(page, (id) => storyLink(name, id)),
      ),
    );
  }

  async function page(after) {
    const { ids, next, review } = await read({ after, limit: PAGE });
    if (review !== reviewed) load(build);
    return { items: ids, next };
  }

  async function remove(documents, review) {
    const consequence = `Their records are removed from every output of ${name}. Any that are back in the source are kept.`;
    if (await confirmed(`Delete ${documents}?`, consequence, "Delete")) {
      await command(name, "held/confirm", "Deleting", { review });
    }
  }

  // A run that holds the same set again must not lose the reader's place.
  async function update(job) {
    const [before, now] = [shown, (shown = recordStamp(job))];
    if (before === now) return;
    const same =
      before &&
      reviewed &&
      (await read({ limit: 1 }).then(
        ({ review }) => review === reviewed,
        () => false,
      ));
    if (!same) load(build);
  }

  return { body, update };
}
