"""Submitting and scheduling the graph on a Kubeflow Pipelines server."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from kfp import Client
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from dfpn.graph.kfp_internals import delete_schedule_keeping_runs
from dfpn.graph.parameters import parameters_of
from dfpn_components.request import Request
from dfpn_core.errors import ServiceError, UserError

TOKEN_VARIABLE = "KF_PIPELINES_TOKEN"
_EXPERIMENT, _SCHEDULE_PREFIX = "dfpn", "dfpn-retrain-"
_UNFINISHED = ("PENDING", "RUNNING", "PAUSED", "CANCELING")


class Schedule(NamedTuple):
    name: str  # The registered model's.
    id: str
    cron: str
    status: str
    last_run: str | None = None  # Its state.
    last_run_at: str | None = None


class Kubeflow:
    def __init__(self, host: str | None, namespace: str | None) -> None:
        self._host, self._namespace = host or os.environ.get("KF_PIPELINES_ENDPOINT"), namespace
        if not self._host:
            raise UserError(
                "Name the Kubeflow Pipelines server with --host or KF_PIPELINES_ENDPOINT, such as "
                "http://localhost:8888 after `kubectl port-forward svc/ml-pipeline 8888`."
            )
        with self._reached():
            self._client = Client(self._host, existing_token=os.environ.get(TOKEN_VARIABLE))

    def describe(self) -> str:
        schedules = self.schedules()
        return f"{self._host} answers, and has {len(schedules)} of dfpn's schedules." + "".join(
            f" The last run of '{one.name}', begun {one.last_run_at}, is {one.last_run}."
            for one in schedules
            if one.last_run
        )

    def submit(self, request: Request, package: Path, account: str | None) -> str:
        """Returns the run's id."""
        with self._reached():
            run = self._client.run_pipeline(
                self._experiment(),
                _SCHEDULE_PREFIX + request.name,
                str(package),
                parameters_of(request),
                service_account=account,
            )
        return str(run.run_id)

    def schedule(self, request: Request, package: Path, account: str | None, cron: str) -> Schedule:
        """Replace the model's schedule. The server cannot update one, so a new one takes over."""
        name, expression = request.name, _with_seconds(cron)
        old = [schedule for schedule in self.schedules() if schedule.name == name]
        with self._reached():
            self._require_idle(old)
            # Disabled until the old one is gone, which stays if this one is refused.
            new = self._client.create_recurring_run(
                self._experiment(),
                _SCHEDULE_PREFIX + name,
                cron_expression=expression,
                max_concurrency="1",  # The API has its 64-bit numbers as text.
                no_catchup=True,
                params=parameters_of(request),
                pipeline_package_path=str(package),
                enabled=False,
                service_account=account,
            )
            for schedule in old:
                delete_schedule_keeping_runs(self._client, schedule.id)
            self._client.enable_recurring_run(new.recurring_run_id)
        return Schedule(name, new.recurring_run_id, expression, "ENABLED")

    def schedules(self) -> list[Schedule]:
        with self._reached():
            found = list(self._pages(self._client.list_recurring_runs, "recurring_runs"))
            runs = self._pages(self._client.list_runs, "runs") if found else ()
            last_runs = {
                run.recurring_run_id: (run.state, f"{run.created_at:%Y-%m-%dT%H:%MZ}")
                for run in sorted(runs, key=lambda run: run.created_at)
            }
        return [
            Schedule(
                name,
                one.recurring_run_id,
                cron.cron if (cron := one.trigger.cron_schedule) else "",
                one.status,
                *last_runs.get(one.recurring_run_id, ()),
            )
            for one in found
            if (name := one.display_name.removeprefix(_SCHEDULE_PREFIX)) != one.display_name
        ]

    def unschedule(self, name: str) -> list[Schedule]:
        schedules = self.schedules()
        if not (own := [schedule for schedule in schedules if schedule.name == name]):
            others = ", ".join(schedule.name for schedule in schedules) or "none"
            raise UserError(
                f"There is no schedule for '{name}' (those there are: {others}). Give --name."
            )
        with self._reached():
            for schedule in own:
                delete_schedule_keeping_runs(self._client, schedule.id)
        return own

    def _require_idle(self, schedules: list[Schedule]) -> None:
        """A schedule limits only its own runs, so the old one's could overlap the new one's."""
        ids = {schedule.id for schedule in schedules}
        for run in self._pages(self._client.list_runs, "runs") if ids else ():
            if run.recurring_run_id in ids and run.state in _UNFINISHED:
                raise UserError(
                    f"The run {run.run_id} of this schedule has not finished. Repeat this command "
                    "when it has, or terminate it in Kubeflow."
                )

    def _experiment(self) -> str:
        return str(
            self._client.create_experiment(_EXPERIMENT, namespace=self._namespace).experiment_id
        )

    def _pages(self, list_: Any, field: str) -> Iterator[Any]:
        token: str | None = ""
        while token is not None:
            page = list_(page_token=token, page_size=100, namespace=self._namespace)
            yield from getattr(page, field) or ()
            token = page.next_page_token or None

    @contextmanager
    def _reached(self) -> Iterator[None]:
        try:
            # The client prints links, and warns about old servers.
            with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
                yield
        except ApiException as error:
            remedy = (
                f" Check {TOKEN_VARIABLE} and --namespace." if error.status in (401, 403) else ""
            )
            raise ServiceError(
                f"Kubeflow answered {error.status}: {str(error.body).strip()[:500]}{remedy}"
            ) from error
        except (HTTPError, TimeoutError) as error:
            raise ServiceError(
                f"Cannot reach Kubeflow Pipelines at {self._host}. Check --host."
            ) from error


def _with_seconds(cron: str) -> str:
    """Kubeflow's first field is seconds, and would make crontab's nightly an hourly."""
    fields = cron.split()
    if len(fields) not in (5, 6):
        raise UserError(f"--cron {cron!r} needs five fields, in UTC, such as '0 2 * * *'.")
    return " ".join(["0", *fields][-6:])
