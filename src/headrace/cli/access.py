"""`access`: a person's tokens, or an output's filter clause for them."""

from argparse import Namespace

from msgspec import json

from headrace.cli.terminal import Terminal
from headrace.config.access import person_of, tokens_of, warnings
from headrace.config.plugins import make_output
from headrace.config.project import Project
from headrace.model import ConfigError, Output, Person
from headrace.model.errors import suggest


def access(args: Namespace, terminal: Terminal) -> bool:
    """If an authority told nothing, what is printed is safe to use but may leave documents out."""
    project = Project(args.config, args.state)
    output = _output(args.output, project) if args.output else None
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
    configured = project.file and project.file.directory().configured
    person = person_of(
        user, project.state, project.file.path if project.file and configured else None
    )
    for line in warnings(person):
        terminal.note(line)
    return person


def _output(name: str, project: Project) -> Output:
    known = project.file.outputs if project.file else ["index"]
    if name not in known:
        raise ConfigError(f"there is no output '{name}'; {suggest(name, known)}")
    output = project.file.output(name) if project.file else make_output(name)
    if not output.offers("access_filter"):
        raise ConfigError(
            f"output '{name}' has no filter clause; leave out --output for the tokens"
        )
    return output
