// What surrounds every page: the bar, alerts about the server itself, and the foot.

import { signedIn, signOut } from "./api.js";
import { h, patch } from "./dom.js";
import { busy, health } from "./health.js";
import { go } from "./links.js";
import { announce, button, notice } from "./parts/basics.js";
import { icon } from "./parts/icons.js";
import { onPulse } from "./pulse.js";
import { sentence, stamp } from "./words.js";

const THEME = "headrace.theme";
const SECTIONS = [
  ["Jobs", "", "jobs"],
  ["Search", "search"],
  ["Explain", "document"],
];

const [bar, alerts, foot] = ["bar", "alerts", "foot"].map((id) => document.getElementById(id));
const root = document.documentElement;
const labels = new Map();

export function drawShell(section, signal) {
  root.dataset.theme = localStorage.getItem(THEME) ?? "";
  patch(
    bar,
    h(
      "div.inner",
      h("button.skip", { onclick: () => document.querySelector("h1")?.focus() }, "Skip to content"),
      h(
        "a.brand",
        { href: "#/" },
        h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }),
        h("span", "Headrace"),
      ),
      signedIn() &&
        h(
          "nav",
          { "aria-label": "Main" },
          SECTIONS.map(([name, ...paths]) =>
            h(
              "a",
              { href: `#/${paths[0]}`, "aria-current": paths.includes(section) && "page" },
              name,
            ),
          ),
        ),
      h(
        "div.tools",
        tool("Switch between light and dark", "theme", switchTheme),
        signedIn() && tool("Sign out", "leave", leave),
      ),
    ),
  );
  onPulse(signal, ({ overview, heard, error }) => {
    document.body.classList.toggle("stale", Boolean(error));
    patch(alerts, error && silence(error, heard), overview?.problem && refusal(overview.problem));
    patch(foot, overview && `Headrace ${overview.version}`);
    announceChanges(overview?.jobs ?? []);
  });
}

const tool = (label, name, onclick) =>
  button(icon(name), onclick, { class: "button quiet", "aria-label": label, title: label });

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = system === "dark" ? "light" : "dark";
  root.dataset.theme = root.dataset.theme === other ? "" : other;
  localStorage.setItem(THEME, root.dataset.theme);
}

const leave = () => signOut().finally(() => go("#/"));

function silence(error, heard) {
  const age = heard ? `What you see is from ${stamp(heard)}. ` : "";
  return notice("bad", sentence(error.message), `${age}The console keeps trying.`);
}

function refusal(problem) {
  return notice(
    "warn",
    "The edited configuration was refused. The last good one keeps running.",
    h("code", problem),
  );
}

// A run that leaves a job as it was is no news.
function announceChanges(jobs) {
  const news = [];
  for (const job of jobs.filter((job) => !busy(job))) {
    const { label } = health(job);
    if ((labels.get(job.job) ?? label) !== label) news.push(`${job.job}: ${label}`);
    labels.set(job.job, label);
  }
  if (news.length) announce(news.join(". "));
}
