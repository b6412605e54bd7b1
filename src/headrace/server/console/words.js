// Numbers, times and messages as people read them.

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
const relative = new Intl.RelativeTimeFormat("en");
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const number = (count) => count.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const sentence = (message) => capital(message).replace(/[^.?!]$/, "$&.");

/** The API gives a run's start in seconds, and other times in ISO 8601. */
export const dateOf = (time) => new Date(typeof time === "number" ? time * 1000 : time);

export const stamp = (time) => calendar.format(dateOf(time));

export function fromNow(time) {
  const seconds = (dateOf(time) - Date.now()) / 1000;
  if (Math.abs(seconds) < 5) return seconds > 0 ? "in a moment" : "just now";
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size);
  return relative.format(Math.round(seconds / size), unit);
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 100) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800
    ? `${(seconds / 3600).toFixed(1)} h`
    : `${Math.round(seconds / 86400)} days`;
}

/** Such as "3 added, 1 failed", leaving out what is 0. */
export function tally(counts, names) {
  return names
    .filter((name) => counts[name])
    .map((name) => `${number(counts[name])} ${name}`)
    .join(", ");
}
