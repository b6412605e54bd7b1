// A list of any length, a page at a time.

import { h } from "../dom.js";
import { number } from "../words.js";
import { button } from "./basics.js";
import { slot } from "./states.js";

let pagers = 0;

/** `read(cursor)` gives `{ items, next }`, and `draw(item)` one item's content. */
export function pager(read, draw) {
  const [element, load] = slot();
  const id = `pager-${++pagers}`;

  // The trail has the cursor and first number of each page up to this one.
  const open = (trail) =>
    load(async () => {
      const { cursor, first } = trail.at(-1);
      const { items, next } = await read(cursor);
      const onward = [...trail, { cursor: next, first: first + items.length }];
      return [
        h(
          "ul.rows",
          items.map((item) => h("li", draw(item))),
        ),
        (next || trail.length > 1) &&
          h(
            "div.pager",
            h(
              "span.muted",
              items.length ? `${number(first)}–${number(first + items.length - 1)}` : "No more",
            ),
            button("Previous", () => open(trail.slice(0, -1)), {
              id: `${id}-back`,
              off: trail.length === 1,
            }),
            button("Next", () => open(onward), { id: `${id}-on`, off: !next }),
          ),
      ];
    });

  open([{ cursor: null, first: 1 }]);
  return element;
}
