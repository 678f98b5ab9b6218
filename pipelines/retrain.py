"""The one graph. Kubeflow copies each step's source, so a body imports what it calls."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

from kfp import compiler, dsl

DEFAULT_IMAGE = f"dfpn:{version('dfpn')}"


def ingest(source: str) -> str:
    from components.events import run_step
    from components.ingest import ingest_for_pipeline

    return run_step(ingest_for_pipeline, source=source)


def preflight(data: str, name: str, recipes: list[str], overrides: list[str], workers: int) -> str:
    from components.events import run_step
    from components.preflight import preflight

    return run_step(
        preflight, data=data, name=name, recipes=recipes, overrides=overrides, workers=workers
    )


def train(
    data: str, recipe: str, overrides: list[str], minutes: float, workers: int, fresh: bool
) -> str:
    from components.events import run_step
    from components.train import train

    return run_step(
        train,
        data=data,
        recipe=recipe,
        overrides=overrides,
        minutes=minutes or None,
        workers=workers,
        fresh=fresh,
    )


def evaluate(data: str, trained: str) -> str:
    from components.evaluate import evaluate
    from components.events import run_step

    return run_step(evaluate, data=data, trained=trained)


def register(evaluated: str, name: str) -> str:
    from components.events import run_step
    from components.register import register

    return run_step(register, evaluated=evaluated, name=name)


def promote(data: str, candidates: list[str], name: str) -> str:
    from components.events import run_step
    from components.promote import promote

    return run_step(promote, data=data, candidates=candidates, name=name)


def report(data: str, candidates: list[str], verdict: str) -> str:
    from components.events import run_step
    from components.report import report

    return run_step(report, data=data, candidates=candidates, verdict=verdict)


def build_pipeline(image: str = DEFAULT_IMAGE) -> Any:
    """The graph, with steps that run in `image`, which must have dfpn installed."""

    def step(body: Callable[..., str], **inputs: Any) -> Any:
        return _uncached(dsl.component(body, base_image=image, install_kfp_package=False)(**inputs))

    # A pipeline of its own: in a loop, kfp's local runner replaces every input that comes
    # straight from an earlier step with the loop's item.
    def compete(
        data: str,
        recipes: list[str],
        overrides: list[str],
        minutes: float,
        workers: int,
        name: str,
        fresh: bool,
    ) -> list[str]:
        with dsl.ParallelFor(recipes, parallelism=1) as recipe:
            how = {"overrides": overrides, "minutes": minutes, "workers": workers, "fresh": fresh}
            trained = step(train, data=data, recipe=recipe, **how)
            evaluated = step(evaluate, data=data, trained=trained)
            candidate = step(register, evaluated=evaluated, name=name)
        return cast(list[str], dsl.Collected(candidate))

    each_recipe = dsl.pipeline(compete)

    def retrain(
        source: str,
        recipes: list[str] = ["dfpn-m"],  # noqa: B006 - Kubeflow reads defaults from here.
        overrides: list[str] = [],  # noqa: B006
        minutes: float = 0.0,
        workers: int = 1,
        name: str = "dfpn",
        fresh: bool = False,
    ) -> None:
        """Ingest, train each recipe, and promote the best if it beats the champion."""
        ingested = step(ingest, source=source)
        data = step(
            preflight,
            data=ingested,
            name=name,
            recipes=recipes,
            overrides=overrides,
            workers=workers,
        )
        how = {"overrides": overrides, "minutes": minutes, "workers": workers, "fresh": fresh}
        candidates = _uncached(each_recipe(data=data, recipes=recipes, name=name, **how))
        verdict = step(promote, data=data, candidates=candidates, name=name)
        step(report, data=data, candidates=candidates, verdict=verdict)

    return dsl.pipeline(retrain, name="dfpn-retrain")


def _uncached(task: Any) -> Any:
    """A task's output. Kubeflow's cache sees parameters, not the files and registry behind them."""
    return task.set_caching_options(False).output


def compile_pipeline(file: Path, image: str = DEFAULT_IMAGE) -> None:
    compiler.Compiler().compile(build_pipeline(image), str(file))
