"""`access`: a person's tokens, or an output's filter clause for them."""

from argparse import Namespace

from msgspec import json

from headrace.cli.terminal import Terminal
from headrace.config.access import tokens_of, warnings
from headrace.config.inquiries import filtering_output, person_in
from headrace.config.project import Project
from headrace.model import Person


def access(args: Namespace, terminal: Terminal) -> bool:
    """If an authority told nothing, what is printed is safe to use but may leave documents out."""
    project = Project(args.config, args.state)
    output = None if args.output is None else filtering_output(project, args.output)
    person = person_for(args.user, project, terminal)
    tokens = tokens_of(person, project.state)
    facts: dict[str, object] = {"user": person.name, "tokens": tokens, "doubts": person.doubts}
    lines = tokens
    if output:
        clause = output.access_filter(tokens)
        facts |= {"output": args.output, "filter": clause}
        lines = [clause if isinstance(clause, str) else json.encode(clause).decode()]
    terminal.data(facts)
    for line in lines:
        terminal.line(line)
    return not person.doubts


def person_for(user: str, project: Project, terminal: Terminal) -> Person:
    person = person_in(project, user)
    for line in warnings(person):
        terminal.note(line)
    return person
