"""The report step: one self-contained HTML page a run."""

from datetime import UTC, datetime
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from components.results import Candidate, Data, Outcome, Verdict
from components.tracking import Registry
from components.workspace import Workspace
from dfpn_core.evaluation.scores import percent
from dfpn_core.files import atomically


def report(data: Data, candidates: list[Candidate], verdict: Verdict) -> Outcome:
    challenger = next(c for c in candidates if c.version == verdict.version)
    stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S}"
    path = Workspace.from_environment().reports / f"{verdict.name}-{verdict.version}-{stamp}.html"
    outcome = Outcome(
        **dict(verdict),
        protocol=challenger.protocol,
        metrics=challenger.scores[challenger.protocol].metrics,
        report=path,
        data=data,
        candidates=candidates,
    )
    with atomically(path) as draft:
        draft.write_text(render(outcome), "utf-8")
    Registry().attach(challenger.mlflow_run, path)
    return outcome


def render(outcome: Outcome) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["percent"] = percent
    template = files("components").joinpath("report.html.jinja").read_text("utf-8")
    return environment.from_string(template).render(dict(outcome))
