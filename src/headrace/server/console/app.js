// Opens the page that the address names, or the sign-in form.

import { session, signedIn, signIn } from "./api.js";
import { show } from "./dom.js";
import { here } from "./links.js";
import { jobPage } from "./pages/job.js";
import { overviewPage } from "./pages/overview.js";
import { searchPage } from "./pages/search.js";
import { signInPage } from "./pages/sign-in.js";
import { storyPage } from "./pages/story.js";
import { notFound } from "./parts/states.js";
import { startPulse, stopPulse } from "./pulse.js";
import { drawShell } from "./shell.js";
import { sentence } from "./words.js";

// A page takes `{ path, query, signal }` and gives `{ title, body }`. The signal aborts on leaving.
const PAGES = new Map([
  ["", overviewPage],
  ["jobs", jobPage],
  ["search", searchPage],
  ["document", storyPage],
]);
const lostPage = () => ({ title: "Not found", body: notFound("There is no such page") });

const container = document.getElementById("page");
let visit;

async function arrive() {
  const code = location.hash.match(/^#login=(.*)/)?.[1];
  if (code === undefined) return open();
  history.replaceState(null, "", "#/"); // keep the code out of the history
  const refused = (error) =>
    error.status === 401
      ? "That login link has been used or has expired."
      : sentence(error.message);
  open(await signIn(code).then(() => "", refused));
}

function open(whySignedOut) {
  const first = !visit;
  visit?.abort();
  visit = new AbortController();
  const { path, query } = here();
  const { signal } = visit;
  if (signedIn()) startPulse();
  else stopPulse();
  const page = signedIn() ? (PAGES.get(path[0]) ?? lostPage) : () => signInPage(whySignedOut);
  const { title, body } = page({ path, query, signal });

  const focused = document.activeElement.id;
  document.querySelector("dialog")?.close();
  document.title = `${title} · Headrace`;
  drawShell(path[0], signal);
  show(container, body);
  scrollTo(0, 0);
  // A control that the new page has too, such as a tab, keeps the focus.
  const wanted = document.getElementById(focused) ?? container.querySelector("[data-focus]");
  (wanted ?? (first ? null : container.querySelector("h1")))?.focus({ preventScroll: true });
}

addEventListener("hashchange", arrive);
session.addEventListener("expired", () => {
  if (!document.getElementById("token"))
    open("Your session has ended, perhaps because the server restarted.");
});
arrive();
