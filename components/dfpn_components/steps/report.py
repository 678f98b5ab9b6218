"""The report step: the run's outcome and its page, in storage and in MLflow."""

from datetime import UTC, datetime

from dfpn_components.context import Context
from dfpn_components.report.advice import advice
from dfpn_components.report.analysis import analyse
from dfpn_components.report.page import render
from dfpn_components.results import Outcome, Verdict
from dfpn_components.storage.pipeline_runs import RunFolder
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.models.folder import ModelFolder


def report(context: Context, data: DataSummary, verdict: Verdict) -> Outcome:
    workspace, challenger = context.workspace, verdict.challenger
    stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S}"
    dataset, model = Dataset.open(data.uri), ModelFolder(workspace.fetch(challenger.model))
    outcome = Outcome(
        **dict(verdict),
        protocol=challenger.protocol,
        metrics=challenger.scores[challenger.protocol].metrics,
        report=workspace.reports / f"{verdict.name}-{verdict.version}-{stamp}.html",
        data=data,
        advice=advice(dataset, challenger, model, verdict),
    )
    outcome.report.write(render(outcome, challenger, analyse(dataset, challenger, model)))
    context.registry.run_of(challenger.mlflow_run).attach(outcome.report)
    RunFolder.of(workspace, context.run).outcome.write(outcome.model_dump_json())
    return outcome
