"""What the command line and the HTTP API both ask of a project."""

import os
from functools import lru_cache

from msgspec import Struct

from headrace.config import access
from headrace.config.directory import Directory
from headrace.config.file import ConfigFile
from headrace.config.glance import job_states
from headrace.config.plugins import make_output
from headrace.config.project import Project
from headrace.engine.accounts import Story
from headrace.model import ConfigError, Output, Person
from headrace.model.errors import suggest


class Explanation(Struct):
    story: Story
    rules: dict[str, str]
    """In words, each rule that its access names."""
    allowed: bool | None = None
    """Whether the user finds it."""
    verdicts: list[access.Reasoning] = []


def explained(project: Project, story: Story, person: Person | None) -> Explanation:
    story.outputs.sort(key=lambda output: output.output)  # not by which answered first
    accesses = [record.access for output in story.outputs for record in output.records]
    rules = access.spelled_rules([story.access or (), *accesses], project.state)
    if person is None:
        return Explanation(story, rules)
    verdicts = access.reasoning(person, accesses, project.state)
    return Explanation(story, rules, any(verdict.allowed for verdict in verdicts), verdicts)


def person_in(project: Project, user: str) -> Person:
    """By the configuration as the project read it, since the file may now be half saved or refused.

    If it has no authorities, another that shares the state folder may.
    """
    directory = None
    if file := project.file:
        configs = {job.config for job in job_states(project.state).values()}
        if _directory(file).configured or configs <= {None, os.fsencode(file.path)}:
            directory = _directory(file)
    return access.person_of(user, project.state, directory)


def filtering_output(project: Project, name: str) -> Output:
    """An output that can turn a person's tokens into a filter clause."""
    known = project.file.outputs if project.file else ["index"]
    if name not in known:
        raise ConfigError(f"there is no output '{name}'; {suggest(name, known)}")
    output = project.file.output(name) if project.file else make_output(name)
    if not output.offers("access_filter"):
        raise ConfigError(
            f"output '{name}' has no filter clause; leave out --output for the tokens"
        )
    return output


@lru_cache(1)
def _directory(file: ConfigFile) -> Directory:
    """So that the authorities' connections and answers outlast a search."""
    return file.directory()
