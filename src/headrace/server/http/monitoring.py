"""Routes for machines that watch the server: a health check, and metrics for Prometheus."""

from collections.abc import Iterator
from typing import Literal

from litestar import get, head
from msgspec import Struct
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from headrace.server.http.call import Call
from headrace.server.http.errors import refusal
from headrace.server.http.jobs import all_jobs

_JOB_GAUGES = {
    "ok": "1 if nothing is known to be out of step.",
    "paused": "1 if the job is paused.",
    "documents": "Documents on record.",
    "skipped": "Documents that are left out.",
    "failed": "Documents whose last attempt failed.",
    "held": "Deletions that wait to be confirmed.",
}
_JOB_COUNTERS = {
    "runs": ("runs", "Runs since the server started."),
    "failed_runs": ("failed_runs", "Runs that left the job out of step."),
    "run_seconds": ("seconds", "The time that runs took."),
}


class Health(Struct):
    status: Literal["ok"]


@get("/health", open=True, security=[{}])
async def health(request: Call) -> Health:
    """Whether the server works. It tells nothing of the jobs, and so needs no token."""
    if not request.supervisor.healthy:
        raise refusal(503, "the server has stopped running jobs; restart it")
    return Health("ok")


@head("/health", open=True, include_in_schema=False)
async def health_in_brief(request: Call) -> None:
    """As many monitors ask."""
    await health.fn(request)


@get("/metrics", admits=["metrics"], media_type="text/plain; version=0.0.4", sync_to_thread=True)
def metrics(request: Call) -> str:
    """In Prometheus's text format."""
    registry = CollectorRegistry()
    registry.register(_Jobs(request))
    ProcessCollector(registry=registry)
    return generate_latest(registry).decode()


class _Jobs:
    def __init__(self, call: Call) -> None:
        self._supervisor, self._jobs = call.supervisor, all_jobs(call, 0)
        self._views = call.supervisor.jobs()

    def collect(self) -> Iterator[Metric]:
        accepted = "0 while an edit of the configuration is refused."
        yield GaugeMetricFamily("headrace_config_ok", accepted, not self._supervisor.problem)
        for name, meaning in _JOB_GAUGES.items():
            yield _gauge(name, meaning, {job.job: getattr(job, name) for job in self._jobs})
        yield _gauge("running", "1 during a run.", {j.job: bool(j.progress) for j in self._jobs})
        yield _gauge(
            "last_success_timestamp_seconds",
            "When a run last left the job in step.",
            {v.name: v.counters.last_success for v in self._views if v.counters.last_success},
        )
        yield from self._counters()

    def _counters(self) -> Iterator[Metric]:
        for name, (attribute, meaning) in _JOB_COUNTERS.items():
            family = CounterMetricFamily(f"headrace_job_{name}", meaning, labels=["name"])
            for view in self._views:
                family.add_metric([view.name], getattr(view.counters, attribute))
            yield family
        family = CounterMetricFamily(
            "headrace_job_outcomes", "What runs did with documents.", labels=["name", "outcome"]
        )
        for view in self._views:
            for outcome, count in view.counters.documents.items():
                family.add_metric([view.name, outcome], count)
        yield family


def _gauge(name: str, meaning: str, values: dict[str, float]) -> Metric:
    """The label is `name`, since Prometheus keeps `job` for itself."""
    family = GaugeMetricFamily(f"headrace_job_{name}", meaning, labels=["name"])
    for job, value in values.items():
        family.add_metric([job], value)
    return family


ROUTES = [health, health_in_brief, metrics]
