"""`verify`, `reset` and `forget`."""

from argparse import Namespace

from headrace.cli.terminal import Terminal, counted
from headrace.config.project import Project
from headrace.engine.verify import Drift
from headrace.model import ConfigError


def verify(args: Namespace, terminal: Terminal) -> bool:
    if args.take_over and not args.repair:
        raise ConfigError("--take-over goes with --repair")
    project, in_step = Project(args.config, args.state), True
    if not (jobs := project.jobs(args.targets, new_folders=False)):
        raise ConfigError("nothing to verify; try `headrace sync FOLDER` first")
    for job in jobs:
        for drift in job.verify(project.state, repair=args.repair, take_over=args.take_over):
            terminal.data(drift.to_dict())
            terminal.line(f"{drift.job} > {drift.output}: {_verdict(drift, args.repair)}")
            in_step &= drift.ok
    return in_step


def reset(args: Namespace, terminal: Terminal) -> bool:
    for job in Project(args.config, args.state).ledger.reset(args.output, job=args.job):
        terminal.data({"job": job, "output": args.output})
        terminal.line(f"{job}: the next sync sends everything to {args.output} again")
    return True


def forget(args: Namespace, terminal: Terminal) -> bool:
    if args.all == bool(args.name) or (args.all and args.job):
        raise ConfigError("name one job or output to forget, or give --all")
    project = Project(args.config, args.state)
    for name in project.ledger.jobs() if args.all else [args.name]:
        records = project.forget(name, job=args.job, purge=args.purge)
        terminal.data({"name": name, "records": records, "purged": args.purge})
        fate = "deleted" if args.purge else "left in place"
        terminal.line(f"forgot {name}; {counted(records, 'record')} {fate}")
    return True


def _verdict(drift: Drift, repairing: bool) -> str:
    kinds = ("missing", "extra", "different", "unconfirmed")
    found = [f"{number:,} {kind}" for kind in kinds if (number := getattr(drift, kind))]
    if not found:
        return drift.problem or f"in step, {counted(drift.checked, 'record')}"
    advice = "not repaired; see `headrace status`" if repairing else "`verify --repair` mends them"
    examples = f" (as in {', '.join(drift.examples)})" * bool(drift.examples)
    ending = drift.problem or ("repaired" if drift.repaired else advice)
    return f"{', '.join(found)}{examples}; {ending}"
