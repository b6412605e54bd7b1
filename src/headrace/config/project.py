"""A configuration, if there is one, with its state folder and the folders it remembers."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path

from headrace.config.file import ConfigFile
from headrace.config.job import Job
from headrace.config.plugins import make_output
from headrace.config.state import Place, find_config, state_folder
from headrace.engine import ledger
from headrace.model import ConfigError, Output
from headrace.model.errors import suggest
from headrace.sources.files import Files

_COLLECTION = "collection:"


class Ledger(ledger.Ledger):
    __doc__ = ledger.Ledger.__doc__

    def __init__(self, state: Place = None) -> None:
        super().__init__(state_folder(state))


class Project:
    """What the command line works on. `hr.Project()` finds the same configuration and state."""

    def __init__(self, config: Place = None, state: Place = None) -> None:
        path = Path(config).expanduser().absolute() if config else find_config()
        self.file = ConfigFile(path) if path else None
        self.state = state_folder(state, path)
        self.ledger = Ledger(self.state)

    def job(self, name: str) -> Job:
        return self.jobs([name])[0]

    def jobs(self, wanted: Sequence[str] = ()) -> list[Job]:
        """Jobs by name or by folder, a name winning. Without any, all that are known."""
        folders = self._folders()
        configured = self.file.jobs if self.file else []
        names = [self._name(each, folders) for each in wanted] or [*configured, *folders]
        return [
            self.file.job(name)
            if self.file and name in configured
            else self._folder_job(name, folders[name])
            for name in dict.fromkeys(names)
        ]

    def storers(self, collection: str) -> list[Job]:
        """The jobs that store a collection."""
        from headrace.config.replay import stores

        jobs = self.jobs()
        if found := [job for job in jobs if collection in stores(job)]:
            return found
        hint = suggest(collection, {name for job in jobs for name in stores(job)})
        raise ConfigError(f"no job stores a collection '{collection}'; {hint}")

    def ids_of(self, path: Path) -> Iterator[tuple[str, str]]:
        """Each job whose folder holds a file, with the file's id there."""
        for job in self.jobs():
            if isinstance(job.source, Files) and path.resolve().is_relative_to(
                root := job.source.path.resolve()
            ):
                yield job.name, path.resolve().relative_to(root).as_posix()

    def orphans(self) -> dict[str, list[str]]:
        """By job, the outputs that the ledger has records for but nothing here keeps in step."""
        found = {}
        for name, outputs in self.ledger.jobs().items():
            if name in self._folders() or (self.file and name in self.file.jobs):
                try:
                    live = {branch.name for branch in self.job(name).branches}
                except ConfigError:
                    continue  # `check` says what is wrong with it
                outputs = [output for output in outputs if output not in live]
            if outputs:
                found[name] = outputs
        return found

    def forget(self, name: str, *, job: str | None = None, purge: bool = False) -> int:
        """Drop a job, or else an output, from the ledger. Returns how many records it had."""
        known = self.ledger.jobs()
        outputs = {output for names in known.values() for output in names}
        if name in known and job is None:
            return self.ledger.forget(job=name, purge=self._outputs(known[name]) if purge else None)
        if name not in outputs:
            hint = suggest(name, [*known, *outputs])
            raise ConfigError(f"the ledger has no job or output '{name}'; {hint}")
        return self.ledger.forget(
            job=job, output=name, purge=self._outputs([name]) if purge else None
        )

    def _outputs(self, names: Sequence[str]) -> dict[str, Output]:
        found = {}
        for name in names:
            if self.file and name in self.file.outputs:
                found[name] = self.file.output(name)
            elif name == "index":
                found[name] = make_output("index")
            elif name.startswith(_COLLECTION):
                found[name] = make_output(
                    {"type": "collection", "collection": name.removeprefix(_COLLECTION)}
                )
        return found

    def _folders(self) -> dict[str, Path]:
        configured = self.file.jobs if self.file else []
        with self.ledger.books() as books:
            return {
                book.name: Path(os.fsdecode(book.state.folder))
                for book in books
                if book.state.folder and book.name not in configured
            }

    def _name(self, wanted: str, folders: dict[str, Path]) -> str:
        """A new folder is added to `folders`, under its own name or one that tells it apart."""
        known = [*(self.file.jobs if self.file else []), *folders]
        if wanted in known:
            return wanted
        path = Path(wanted).expanduser().resolve()
        for name, folder in folders.items():
            if folder == path:
                return name
        if not (wanted and path.is_dir()):
            what = (
                "a file; give its folder"
                if wanted and path.exists()
                else "neither a job nor a folder"
            )
            raise ConfigError(f"'{wanted}' is {what}" + f"; {suggest(wanted, known)}" * bool(known))
        taken = {*known, *self.ledger.jobs()}
        base = "".join(filter(str.isprintable, path.name)) or "folder"
        name = next(n for n in chain([base], (f"{base}-{n}" for n in count(2))) if n not in taken)
        folders[name] = path
        return name

    def _folder_job(self, name: str, folder: Path) -> Job:
        output = self.file.output(self.file.default_output) if self.file else "index"
        job = Job(name, Files(folder), outputs=[output])
        job.folder = folder
        return job
