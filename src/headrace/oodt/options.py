"""The options of `crawler_launcher`, `crawlctl` and the File Manager."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from headrace.oodt.daemon import LARGEST_INT, OPERATIONS
from headrace.oodt.rpc import LOOPBACK

STD, MET, AUTO = "StdProductCrawler", "MetExtractorProductCrawler", "AutoDetectProductCrawler"

_VALUES = {
    "productPath pp": "the staging folder",
    "filemgrUrl fm": "a File Manager; without one, the local archive",
    "clientTransferer ct": "LocalDataTransferFactory, or by default RemoteDataTransferFactory",
    "failureDir fd": "where the actions move rejected products",
    "successDir sd": "where the actions move sidecars after the ingest",
    "workflowMgrUrl wm": "the Workflow Manager",
    "metFileExtension mfx": "the sidecars' extension (met)",
    "pushpullMetFileExtension ppmfx": "the extension of push-pull's sidecars",
    "metExtractor mx": "the extractor's Java class, or module:function",
    "metExtractorConfig mxc": "its configuration file",
    "namingConventionId ncid": "the bean that names products",
    "mimeExtractorRepo mxr": "the map from media types to extractors",
    "mailHost mh": "the mail server, as HOST or HOST:PORT",
    "sender sdr": "the mail's sender",
    "subject sub": "its subject",
    "message msg": "its text",
}
_LISTS = {
    "actionIds ais": "the actions, in order",
    "preCondIds pids": "the preconditions",
    "requiredMetadata rqm": "keys that each product must have",
    "recipients rcpts": "the mail's recipients",
}
_FLAGS = {
    "operation op": "accepted before --launch...Crawler",
    "noRecur nr": "do not look in subfolders",
    "crawlForDirs cfd": "the products are folders",
    "skipIngest si": "stop after the preIngest actions",
    "notification n": "accepted; the SendNotification action sends the mail",
    "ignoreInvalidAddresses iias": "accepted; addresses without @ are always left out",
    "printSupportedCrawlerActions psca": "list the action ids",
    "printSupportedPreconditions psp": "list the precondition ids",
}
_LAUNCHES = {
    "launchStdCrawler stdPC": STD,
    "launchMetCrawler metPC": MET,
    "launchAutoCrawler autoPC": AUTO,
}


def crawl_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        *_names("crawlerId cid"),
        choices=[STD, MET, AUTO],
        metavar="ID",
        help=f"{STD}, {MET} or {AUTO}",
    )
    for names, crawler in _LAUNCHES.items():
        add(*_names(names), dest="crawlerId", action="store_const", const=crawler, help=crawler)
    for names, summary in _VALUES.items():
        add(*_names(names), metavar="VALUE", help=summary)
    for names, summary in _LISTS.items():
        add(*_names(names), nargs="+", action="extend", default=[], metavar="VALUE", help=summary)
    for names, summary in _FLAGS.items():
        add(*_names(names), nargs="?", const=True, type=_boolean, metavar="true", help=summary)
    add(*_names("daemonPort dp"), type=_number, metavar="PORT", help="keep crawling, and serve ctl")
    add(*_names("daemonWait dw"), type=_number, metavar="SECONDS", help="the pause between crawls")
    add("--beanRepo", type=Path, action="append", default=[], metavar="FILE", help="Spring beans")
    add("--dry-run", action="store_true", help="say which products would be examined")
    _place(parser)


def ctl_options(parser: ArgumentParser) -> None:
    parser.add_argument("--url", required=True, help="the daemon, such as http://localhost:9010")
    parser.add_argument("--operation", action="store_true", help="accepted before the operation")
    choice = parser.add_mutually_exclusive_group(required=True)
    for name in OPERATIONS:
        choice.add_argument(f"--{name}", dest="method", action="store_const", const=name)


def filemgr_options(parser: ArgumentParser) -> None:
    parser.add_argument("--port", "--portNum", type=_number, default=9000, help="(9000)")
    _place(parser)


def _place(parser: ArgumentParser) -> None:
    parser.add_argument("--archive", metavar="DIR", help="by default, in the state folder")
    parser.add_argument("--host", default=LOOPBACK, help=f"the address to listen on ({LOOPBACK})")


def _names(names: str) -> tuple[str, str]:
    long, short = names.split()
    return f"--{long}", f"-{short}"


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ArgumentTypeError(f"expected true or false, not {text!r}")
    return text.lower() == "true"


def _number(text: str) -> int:
    if not (text.isdecimal() and int(text) <= LARGEST_INT):
        raise ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)
