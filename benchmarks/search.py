"""What sharing a trunk and stopping early save."""

from argparse import Namespace
from pathlib import Path

from benchmarks.measure import dfpn, table

SHORT = "--set=epochs=10", "--set=steps=200"


def grid(arguments: Namespace, scratch: Path) -> None:
    """`dfpn tune --recipe dfpn-n` with ten epochs of 20 steps, over the default twelve points."""

    def rows():
        for name, changes in (
            ("Grid", ()),
            ("Optuna, stopping early", ("--set=search.method=optuna",)),
        ):
            timed = dfpn(
                scratch / "home",
                "tune",
                "--data",
                arguments.data,
                "--recipe",
                "dfpn-n",
                *SHORT,
                *changes,
            )
            search, best = timed.result, timed.result["trials"][0]
            share = search["steps_trained"] / search["steps_without_sharing"]
            stopped = sum(trial["state"] == "stopped" for trial in search["trials"])
            aps = (f"{100 * run['metrics']['AP']:.2f}" for run in (best, search["control"]))
            yield (
                name,
                search["steps_trained"],
                f"{share:.1%}",
                stopped,
                timed.seconds,
                best["settings"],
                *aps,
                search["winner"],
            )

    table(
        [
            "Search",
            "Steps",
            "Of twelve runs",
            "Stopped",
            "Seconds",
            "Best trial",
            "Its AP",
            "Control's",
            "Winner",
        ],
        rows(),
    )


PARTS = (grid,)
