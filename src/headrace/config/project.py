"""A configuration, if there is one, with its state folder and the places it remembers."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path

from headrace.config.addresses import Address, is_address, typed_address
from headrace.config.file import ConfigFile
from headrace.config.job import Job
from headrace.config.ledger import Ledger
from headrace.config.order import storers_first
from headrace.config.plugins import make_output, make_source
from headrace.config.state import Place, absolute, find_config, state_folder
from headrace.model import ConfigError, Output, Source
from headrace.model.errors import suggest
from headrace.sources.files import Files
from headrace.store.known_archive import KnownArchive

_COLLECTION = "collection:"
_CLOUDS = {"s3": "https://s3.amazonaws.com", "gs": "https://storage.googleapis.com"}
_Remembered = dict[str, Path | Address]
"""By job, what was synced without a configuration."""


class Project:
    """What the command line works on. `hr.Project()` finds the same configuration and state."""

    def __init__(self, config: Place = None, state: Place = None) -> None:
        path = find_config(config)
        self.file = ConfigFile(path) if path else None
        self.state = state_folder(state, path)
        self.ledger = Ledger(self.state)
        self.configured = self.file.jobs if self.file else []
        """The names of the configuration's jobs."""

    def job(self, name: str) -> Job:
        return self.jobs([name])[0]

    def jobs(self, wanted: Sequence[str] = (), *, new_folders: bool = True) -> list[Job]:
        """Jobs by name, folder or URL, a name winning. Without any, all that are known."""
        remembered = self._remembered()
        names = [] if wanted else [*self.configured, *remembered]
        passwords: dict[str, str | None] = {}
        for each in wanted:
            if not (known := self._named(each, remembered)):
                place = self._new_place(each, remembered, allowed=new_folders)
                known = [self._free_name(place, remembered)]
                remembered[known[0]] = place
            if is_address(each):
                passwords[known[0]] = typed_address(each)[1]
            names += known
        return storers_first(
            self.file.job(name)
            if self.file and name in self.configured
            else self._place_job(name, remembered[name], passwords.get(name))
            for name in dict.fromkeys(names)
        )

    def folders(self) -> dict[str, Path]:
        """By job, the folder that it reads."""
        places = self._configured_folders() | self._remembered()
        return {name: place for name, place in places.items() if isinstance(place, Path)}

    def addresses(self) -> dict[str, str]:
        """By job, the URL that was synced without a configuration."""
        return {n: str(at) for n, at in self._remembered().items() if isinstance(at, Address)}

    def archive_path(self, given: Place = None) -> Path:
        return _real(os.fspath(given or self.state / "archive"))

    def archive_job(self, source: Source, archive: Path) -> Job:
        """A job that fills an archive. It is remembered as the job of the archive's folder."""
        remembered = self._remembered()
        names = (name for name, folder in remembered.items() if folder == archive)
        name = next(names, None) or self._free_name(archive, remembered)
        return self._bare_job(name, archive, source)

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
        path = Path(os.path.realpath(path))
        for name, root in self.folders().items():
            if path.is_relative_to(root):
                yield name, path.relative_to(root).as_posix()

    def orphans(self, built: Sequence[Job] = ()) -> dict[str, list[str]]:
        """By job, the outputs that the ledger has records for but nothing here keeps in step."""
        at_hand = {job.name: job for job in built}
        found, kept = {}, {*self.configured, *self._remembered()}
        for name, outputs in self.ledger.jobs().items():
            if name in kept:
                try:
                    live = {
                        branch.name for branch in (at_hand.get(name) or self.job(name)).branches
                    }
                except ConfigError:
                    continue  # `check` says what is wrong with it
                outputs = [output for output in outputs if output not in live]
            if outputs:
                found[name] = outputs
        return found

    def forget(self, name: str, *, job: str | None = None, purge: bool = False) -> int:
        """Drop a job, or else an output, or else a place's job. Returns how many records."""
        known = self.ledger.jobs()
        outputs = {output for names in known.values() for output in names}
        if (
            name not in {*known, *outputs}
            and len(jobs := self._named(name, self._remembered())) == 1
        ):
            name = jobs[0]
        if name in known and job is None:
            purged = self._outputs(known[name]) if purge else None
            records = self.ledger.forget(job=name, purge=purged)
            KnownArchive(self.state, name).forget()
            return records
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

    def _configured_folders(self) -> dict[str, Path]:
        return {
            name: folder
            for name in self.configured
            if self.file and (folder := self.file.folder(name))
        }

    def _remembered(self) -> _Remembered:
        with self.ledger.books() as books:
            return {
                book.name: _place(os.fsdecode(book.state.folder))
                for book in books
                if book.state.folder and book.name not in self.configured
            }

    def _named(self, wanted: str, remembered: _Remembered) -> list[str]:
        """The job of this name, or else those that read this folder, lest it be indexed twice."""
        if wanted in self.configured or wanted in remembered:
            return [wanted]
        if is_address(wanted):
            address = typed_address(wanted)[0]
            known = {name: at for name, at in remembered.items() if isinstance(at, Address)}
            alike = [name for name, at in known.items() if at.url == address.url]
            exact = [name for name in alike if known[name] == address]
            return exact if exact or address.endpoint else alike
        folders = self._configured_folders() | remembered
        return [name for name, folder in folders.items() if wanted and folder == _real(wanted)]

    def _new_place(self, wanted: str, remembered: _Remembered, *, allowed: bool) -> Path | Address:
        if is_address(wanted):
            address = typed_address(wanted)[0]
            if not allowed:
                raise ConfigError(f"{address.url} has never been synced")
            return address
        folder = _real(wanted)
        if not (wanted and folder.exists()):
            known = [*self.configured, *remembered]
            hint = f"; {suggest(wanted, known)}" if known else ""
            raise ConfigError(f"'{wanted}' is neither a job nor a folder{hint}")
        if not folder.is_dir():
            raise ConfigError(f"'{wanted}' is a file; give its folder")
        if not allowed:
            raise ConfigError(f"the folder '{wanted}' has never been synced")
        return folder

    def _free_name(self, place: Path | Address, remembered: _Remembered) -> str:
        taken = {*self.configured, *remembered, *self.ledger.jobs()}
        base = "".join(filter(str.isprintable, place.name)) or "folder"
        return next(n for n in chain([base], (f"{base}-{n}" for n in count(2))) if n not in taken)

    def _place_job(self, name: str, place: Path | Address, password: str | None) -> Job:
        if isinstance(place, Address):
            # Or an endpoint that is set for another job would stand in for the cloud's own.
            endpoint = place.endpoint or _CLOUDS.get(place.url.partition(":")[0])
            return self._bare_job(name, str(place), Address(place.url, endpoint).source(password))
        was_archive = KnownArchive(self.state, name).identity()  # its disk may be away
        if was_archive or os.path.isfile(place / ".catalogue" / "catalogue.db"):
            return self._bare_job(name, place, make_source({"type": "archive", "path": place}))
        return self._bare_job(name, place, Files(place))

    def _bare_job(self, name: str, place: Path | str, source: Source) -> Job:
        output = self.file.output(self.file.default_output) if self.file else "index"
        job = Job(name, source, outputs=[output])
        job.folder = place
        job.config = self.file.path if self.file else None
        return job


def _place(remembered: str) -> Path | Address:
    return Address.remembered(remembered) if is_address(remembered) else Path(remembered)


def _real(folder: str) -> Path:
    return Path(os.path.realpath(absolute(folder)))
