"""From `crawler_launcher`'s options to a staging source."""

from argparse import Namespace
from pathlib import Path

from headrace.model import ConfigError
from headrace.oodt import defaults
from headrace.oodt.beans import Beans
from headrace.oodt.extractors import Finder, extractor
from headrace.oodt.mime import AutoDetect
from headrace.oodt.options import AUTO, MET, STD
from headrace.oodt.remote import RemoteFileManager
from headrace.oodt.text import simple_name
from headrace.sources.staging import Sidecar, Size, Staging
from headrace.sources.staging.rule import RuleLike

_SHARES_A_DISK = {"LocalDataTransferFactory": True, "RemoteDataTransferFactory": False}


def staging_source(options: Namespace, archive: Path, find: Finder) -> Staging:
    if not options.crawlerId:
        raise ConfigError(f"choose a crawler, as with --crawlerId {STD} or --launchStdCrawler")
    if not Path(path := _needed(options, "productPath")).expanduser().exists():
        raise ConfigError(f"there is no folder {path}; check --productPath")
    beans = Beans(options.beanRepo, vars(options), find)
    actions = [(beans.phases(id), beans.rule(id)) for id in _ids(options.actionIds)]
    before, success, failure = (
        [action for phases, action in actions if phase in phases]
        for phase in (defaults.BEFORE, defaults.SUCCESS, defaults.FAILURE)
    )
    preconditions = [beans.rule(id) for id in _ids(options.preCondIds)]
    naming = [beans.rule(options.namingConventionId)] if options.namingConventionId else []
    source = Staging(
        path,
        archive,
        preconditions=[Size(), *preconditions] if options.crawlerId == MET else preconditions,
        metadata=[_extractor(options, beans, find), *naming],
        required=["ProductType", *_ids(options.requiredMetadata)],
        before=before,
        success=success,
        failure=failure,
        products="folders" if options.crawlForDirs else "files",
        recursive=not options.noRecur,
        exclude=[f"*.{beans.setting('crawler.met.file.ext').lstrip('.')}", *_pushpull(options)],
        ingest=not options.skipIngest,
    )
    transferer = simple_name(options.clientTransferer or "RemoteDataTransferFactory")
    if transferer not in _SHARES_A_DISK:
        raise ConfigError(f"{transferer} has no equivalent; use {' or '.join(_SHARES_A_DISK)}")
    if options.filemgrUrl:
        source.repository = RemoteFileManager(
            options.filemgrUrl, shared_disk=_SHARES_A_DISK[transferer]
        )
    return source


def supported(options: Namespace, find: Finder) -> dict[str, str]:
    """The ids that were asked for, each with its class and phases."""
    beans = Beans(options.beanRepo, vars(options), find).defined.beans
    return {
        id: " ".join([bean.kind, *map(str, bean.properties.get("phases", []))])
        for id, bean in beans.items()
        if (options.printSupportedCrawlerActions and "phases" in bean.properties)
        or (options.printSupportedPreconditions and "phases" not in bean.properties)
    }


def _extractor(options: Namespace, beans: Beans, find: Finder) -> RuleLike:
    suffix = beans.setting("crawler.met.file.ext")
    if options.crawlerId == AUTO:
        return AutoDetect(Path(_needed(options, "mimeExtractorRepo")), beans.rule, find, suffix)
    if options.crawlerId == MET:
        config = Path(options.metExtractorConfig) if options.metExtractorConfig else None
        return extractor(_needed(options, "metExtractor"), config, find, suffix)
    return Sidecar(suffix)


def _pushpull(options: Namespace) -> list[str]:
    extension = options.pushpullMetFileExtension
    return [f"*.{extension.lstrip('.')}"] if extension else []


def _needed(options: Namespace, name: str) -> str:
    if not (value := getattr(options, name)):
        raise ConfigError(f"{options.crawlerId} needs --{name}")
    return str(value)


def _ids(given: list[str]) -> list[str]:
    return [id for each in given for id in each.split(",") if id]
