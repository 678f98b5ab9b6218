"""The graph's last step, which gives its outputs."""

from dfpn_components.context import Context
from dfpn_components.envelope import Failure
from dfpn_components.results import Conclusion, Plan, Success
from dfpn_components.storage.pipeline_runs import RunFolder, last_success


def conclude(context: Context, plan: Plan) -> Conclusion:
    """Fail the run if a recipe did, now that the others have had their chance."""
    folder = RunFolder.of(context.workspace, context.run)
    outcome = folder.read_outcome()
    if outcome.failures:
        raise Failure.of_recipes(outcome.failures).error()
    if plan.has_work:
        success = Success(fingerprint=plan.fingerprint, outcome=outcome)
        last_success(context.workspace, plan.name).write(success.model_dump_json())
    folder.succeeded.write("")
    verdict = "unchanged" if outcome.unchanged else outcome.verdict
    return Conclusion(**dict(outcome.challenger), verdict=verdict)
