"""Ranking a search's runs, and whether the best trial has really beaten the control."""

from collections.abc import Sequence

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.splits import selection_images
from dfpn_core.evaluation.bootstrap import FEWEST_UNITS, Bootstrap
from dfpn_core.evaluation.protocols import common_classes, detections_on, match_under, summarise
from dfpn_core.evaluation.stored import load_detections, val_detections_of
from dfpn_core.scores import percent
from dfpn_core.search.results import Ranking, TrialResult
from dfpn_core.search.space import Point
from dfpn_core.search.trial import Report, Trial

_FALSE_WIN_CHANCE = 0.05  # That any of the trials wins by luck.


def rank(dataset: Dataset, runs: Sequence[tuple[Point, Trial, Report]]) -> Ranking:
    """Each with its last report. The control comes first."""
    trials = len(runs) - 1
    names = ["control", *(f"trial {number}" for number in range(1, trials + 1))]
    results = [_result(name, *run) for name, run in zip(names, runs, strict=True)]
    records, val, bootstrap = selection_images(dataset), dataset.split("val"), None
    for result in results:
        if result.model and records:
            found = load_detections(val_detections_of(result.model), dataset.classes)
            matches = match_under(
                "aerial", records, detections_on(records, val, found), dataset.classes
            )
            counted = common_classes(matches.boxes_by_class)
            result.metrics = summarise("aerial", matches, dataset.classes, counted).metrics
            if bootstrap is None:
                bootstrap = Bootstrap(records, matches)
            elif bootstrap.is_possible:
                result.gain = bootstrap.gains(matches).mean(_FALSE_WIN_CHANCE / trials, counted)

    base, *others = results
    others.sort(key=lambda r: (r.state != "finished", -(r.metrics.get("AP") or 0), -r.last_step))
    winner, reason = _verdict(base, others, len(records))
    return Ranking(
        control=base, trials=others, winner=winner.name, reason=reason, images=len(records)
    )


def _result(name: str, point: Point, trial: Trial, last: Report) -> TrialResult:
    return TrialResult(
        name=name,
        settings=point,
        state="stopped" if last.state == "running" else last.state,
        model=trial.job.model_folder if last.state == "finished" else None,
        **last.model_dump(include={"first_step", "last_step", "steps"}),
    )


def _verdict(
    control: TrialResult, trials: list[TrialResult], images: int
) -> tuple[TrialResult, str]:
    gains = [(trial, trial.gain) for trial in trials if trial.gain]
    if not gains:
        why = (
            f"{images} images cannot tell a gain from luck, which takes {FEWEST_UNITS}"
            if trials[0].model
            else "no trial finished"
        )
        return control, f"The control wins: {why}."
    best, gain = next(((t, gain) for t, gain in gains if gain.low > 0), gains[0])
    figures = f"{percent(best.metrics['AP'])} against {percent(control.metrics['AP'])} AP"
    if gain.low > 0:
        return best, (
            f"{best.name.capitalize()} wins, with {best.described}: {figures} for the control, "
            f"which is more than the luck of trying {len(trials)} settings."
        )
    return control, (
        f"No setting helps, so the control wins. The best trial, {best.name}, has {figures}, which "
        + (f"could be the luck of trying {len(trials)}." if gain.value > 0 else "is no better.")
    )
