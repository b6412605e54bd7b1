"""`oodt crawl`, `oodt ctl` and `oodt filemgr`."""

from argparse import Namespace
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

from headrace.cli.arguments import common_options
from headrace.cli.sync import watch
from headrace.cli.terminal import Terminal
from headrace.config.project import Project
from headrace.config.rules import make_rule
from headrace.database import private_folder
from headrace.model import ConfigError
from headrace.oodt import filemgr, launcher, options
from headrace.oodt.daemon import Daemon
from headrace.oodt.rpc import Client
from headrace.sources.staging import Outcome


def oodt(args: Namespace, terminal: Terminal) -> bool:
    add_options, command = _TOOLS[args.tool]
    parser = type(args.parser)(f"headrace oodt {args.tool}", allow_abbrev=False)
    add_options(parser)
    common_options(parser)
    with redirect_stdout(terminal.out):  # for --help
        parser.parse_args(args.options, args)
    terminal.json = args.json
    return command(args, terminal)


def _crawl(args: Namespace, terminal: Terminal) -> bool:
    find = partial(make_rule, folder=Path.cwd())
    if ids := launcher.supported(args, find):
        for id, summary in ids.items():
            terminal.data({"id": id, "summary": summary})
            terminal.line(f"{id}: {summary}")
        return True
    if (args.daemonPort is None) != (args.daemonWait is None):
        raise ConfigError("--daemonPort and --daemonWait go together")
    project = Project(args.config, args.state)
    source = launcher.staging_source(args, project.archive_path(args.archive), find)
    source.listener = partial(_announce, terminal)
    job = project.archive_job(source, source.archive_path)
    crawl = partial(
        watch, job.name, partial(job.sync, project.state, dry_run=args.dry_run), terminal
    )
    if args.daemonPort is None:
        return crawl()
    daemon = Daemon(args.host, args.daemonPort, args.daemonWait)
    terminal.note(f"Crawling every {args.daemonWait} s; the daemon is at {daemon.server.url}")
    daemon.run(lambda: (crawl(), terminal.out.flush()))
    return True


def _announce(terminal: Terminal, outcome: Outcome) -> None:
    if outcome.fate == "ingested":
        terminal.line(f"ingested {outcome.path}: product id {outcome.id}")


def _ctl(args: Namespace, terminal: Terminal) -> bool:
    answer = Client(args.url, "crawldaemon", timeout=30)(args.method)
    terminal.data({args.method: answer})
    terminal.line("stopping" if args.method == "stop" else str(answer).lower())
    return True


def _filemgr(args: Namespace, terminal: Terminal) -> bool:
    project = Project(args.config, args.state)
    archive = project.archive_path(args.archive)
    if not args.archive:
        private_folder(project.state)
    with filemgr.serving(archive, args.host, args.port) as server:
        terminal.note(f"Serving {archive} at {server.url}")
        server.serve_forever()
    return True


_TOOLS = {
    "crawl": (options.crawl_options, _crawl),
    "ctl": (options.ctl_options, _ctl),
    "filemgr": (options.filemgr_options, _filemgr),
}
