"""What SCAM and level supervision add to dfpn-n at equal steps, over several seeds."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dfpn_core.evaluation.scores import Metrics

VARIANTS = {
    "Baseline": ["model.scam=false"],
    "SCAM": [],
    # Four fifths into the run, as in the paper.
    "SCAM and level supervision": ["level_supervision.onset_epoch=16"],
}
COMMON = ["validation.protocol=coco", "validation.keep=last", "validation.every_epochs=20"]
METRICS = "AP", "AP50", "AP75"


def train(data: str, overrides: list[str]) -> Metrics:
    command = [Path(sys.executable).with_name("dfpn"), "train", "--data", data, "--json"]
    options = ["--recipe=dfpn-n", *(f"--set={override}" for override in COMMON + overrides)]
    # One thread each, so that the figures do not depend on how many run at once.
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command + options, env=environment))["metrics"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()

    with ThreadPoolExecutor(arguments.jobs) as pool:
        runs = {
            name: [
                pool.submit(train, arguments.data, [*sets, f"steps={arguments.steps}", f"seed={n}"])
                for n in range(arguments.seeds)
            ]
            for name, sets in VARIANTS.items()
        }
    print(f"| Variant | {' | '.join(METRICS)} | AP by seed |\n|---|---|---|---|---|")
    for name, futures in runs.items():
        scores = [[100 * future.result()[metric] for future in futures] for metric in METRICS]
        spreads = [f"{statistics.mean(s):.1f} ± {statistics.stdev(s):.1f}" for s in scores]
        print(f"| {name} | {' | '.join(spreads)} | {', '.join(f'{s:.1f}' for s in scores[0])} |")


if __name__ == "__main__":
    main()
