"""`search`."""

import re
from argparse import Namespace
from itertools import groupby

from headrace.cli.terminal import Terminal, typable
from headrace.config import search as library
from headrace.config.state import find_config, state_folder
from headrace.config.where import conditions
from headrace.outputs.index import Hit

_KEYS = ("job", "id", "part", "url", "title", "score", "snippet", "highlights", "fields")


def search(args: Namespace, terminal: Terminal) -> bool:
    state = state_folder(args.state, find_config(args.config))
    hits = library.search(
        " ".join(args.query),
        state=state,
        limit=args.limit,
        job=args.job,
        where=conditions(args.where),
        user=args.user,
        mode=args.mode,
        per_document=args.parts or (1 if terminal.json else 3),
    )
    several_jobs = len({hit.job for hit in hits}) > 1
    for (job, id), group in groupby(hits, lambda hit: (hit.job, hit.id)):
        parts = list(group)
        place = f"{job}: {id}" if several_jobs else id
        title = "" if parts[0].title in id else f"  {parts[0].title}"
        terminal.line(terminal.styled(place, "bold"), title)
        for hit in parts:
            terminal.data({key: getattr(hit, key) for key in _KEYS})
            if hit.snippet:
                terminal.line(
                    "    ", terminal.styled(_position(hit), "dim"), *_marked(hit, terminal)
                )
    if not state.exists():
        terminal.note("Nothing is indexed yet; try `headrace sync FOLDER`.")
    elif not hits and args.user is not None:
        explain = f"headrace explain ID --as {typable(args.user)}"
        terminal.note(f"No hits for {args.user}. `{explain}` tells why a document is closed.")
    elif not hits:
        terminal.note("No hits.")
    if hits.suggestion:
        terminal.note(f"Did you mean: {hits.suggestion}")
    return True


def _position(hit: Hit) -> str:
    """Where in its document a part is. A chunk's name is a digest, which would tell nothing."""
    member = re.sub(r"(^|/)[0-9a-f]{12}(-\d+)?$", "", hit.part)
    page = hit.fields.get("page")
    where = ", ".join(
        map(str, filter(None, (member, f"page {page}" if page else hit.fields.get("heading"))))
    )
    return f"[{where}] " if where else ""


def _marked(hit: Hit, terminal: Terminal) -> list[str]:
    pieces, done = [], 0
    for start, end in hit.highlights:
        pieces += [hit.snippet[done:start], terminal.styled(hit.snippet[start:end], "match")]
        done = end
    return [*pieces, hit.snippet[done:]]
