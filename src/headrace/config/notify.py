"""The `[notify.NAME]` tables: whom a server tells when a job's condition changes."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from headrace.config.settings import arguments
from headrace.model import ConfigError
from headrace.model.errors import suggest
from headrace.sources.staging.notify import Mailer, Webhook

Notifier: TypeAlias = Callable[[Mapping[str, Any]], None]
"""Takes facts, among them a one-line `subject` and a `text`."""


def make_notifier(table: Mapping[str, Any]) -> Notifier:
    settings = dict(table)
    kind = str(settings.pop("type", ""))
    if kind == "webhook":
        return Webhook(**arguments(Webhook.__init__, settings, None, skip=1)).send
    if kind == "mail":
        mailer = Mailer(**arguments(Mailer.__init__, settings, None, skip=1))
        return lambda facts: mailer.send(facts["subject"], facts["text"])
    wrong = f"there is no type '{kind}'" if kind else "it needs a type"
    raise ConfigError(f"{wrong}; {suggest(kind, ['webhook', 'mail'])}")
