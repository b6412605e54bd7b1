// One search result.

import { h } from "../dom.js";
import { toStory } from "../links.js";

export function hit({ job, id, part, url, title, snippet, highlights }, user) {
  return h(
    "li",
    h("h2", h("a", { href: toStory({ id, job, user }) }, title || id)),
    snippet && h("p.snippet", { dir: "auto" }, marked(snippet, highlights)),
    h(
      "p.origin.muted.small",
      h("span.chip", job),
      h("span.id", id, part && ` · ${part}`),
      original(url),
    ),
  );
}

// Highlights count code points, and a string's own indexes do not.
function marked(snippet, highlights) {
  const points = Array.from(snippet);
  const text = (start, end) => points.slice(start, end).join("");
  let done = 0;
  const pieces = highlights.map(([start, end]) => {
    const piece = [text(done, start), h("mark", text(Math.max(start, done), end))];
    done = Math.max(done, end);
    return piece;
  });
  return [pieces, text(done)];
}

// Any other scheme could run a script or a program.
function original(url) {
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) return null;
  return h(
    "a",
    { href: url, target: "_blank", rel: "noopener noreferrer" },
    `Open at ${new URL(url).host}`,
  );
}
