"""Our components in a plain Kubeflow pipeline, which kfp runs on this machine.

python examples/one_by_one.py my-flights epochs=20
"""

import sys
from pathlib import Path

from kfp import dsl, local

from dfpn.graph import components


@dsl.pipeline
def train_and_register(sources: list[str], overrides: list[str]) -> dsl.Model:
    dataset = components.ingest(sources=sources).output
    model = components.train(dataset=dataset, recipe="dfpn-n", overrides=overrides).output
    metrics = components.evaluate(dataset=dataset, model=model).output
    return components.register(dataset=dataset, metrics=metrics, name="candidates").output


if __name__ == "__main__":
    local.init(local.SubprocessRunner(use_venv=False))
    run = train_and_register(sources=[str(Path(sys.argv[1]).resolve())], overrides=sys.argv[2:])
    print(run.output.metadata["registered_as"])
