// A job drawn as a tree of nested lists: shared steps once, then a branch for each output.

import { h } from "../dom.js";
import { tally } from "../words.js";
import { icon } from "./icons.js";

/** `steps` has the counts of the last run, by step. */
export function pipeline(root, steps) {
  const branch = (node) => {
    const counts =
      node.kind === "step" &&
      Object.hasOwn(steps, node.name) &&
      tally(steps[node.name], ["ran", "cached"]);
    const detail = node.detail ?? counts;
    return h(
      "li",
      h(
        `div.node.${node.kind}`,
        { title: [node.name, node.detail].filter(Boolean).join("\n") },
        icon(node.kind),
        h(
          "div",
          h(
            "small",
            node.kind,
            node.kind === "output" && ` · ${node.type}`,
            counts && " · last run",
          ),
          h("strong", node.name),
          detail && h("span", shortened(detail)),
        ),
      ),
      node.next.length > 0 && h("ul", node.next.map(branch)),
    );
  };
  return h(
    "div.pipeline.scroll",
    { tabindex: 0, role: "group", "aria-label": "Pipeline" },
    h("ul", branch(root)),
  );
}

// The end of a path says more than its start.
const shortened = (detail) => detail.replace(/^\/.+(\/[^/]+)$/, "…$1");
