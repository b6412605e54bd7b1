// The console's own addresses. They are fragments, so it works under any prefix of a proxy.

import { queryString } from "./api.js";

export const toJob = (job, tab = "") => `#/jobs/${encodeURIComponent(job)}${tab && `/${tab}`}`;

export const toStory = (query) => `#/document${queryString(query)}`;

export const toSearch = (query) => `#/search${queryString(query)}`;

/** The path's segments and the query of the address that is open. */
export function here() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)(.*)$/s);
  return { path: path.split("/").map(decoded), query: new URLSearchParams(query) };
}

/** Open an address, anew if it is open already. */
export function go(address) {
  if (address === location.hash) dispatchEvent(new Event("hashchange"));
  else location.hash = address;
}

function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
