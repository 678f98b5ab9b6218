"""The entry point: which commands there are, and how they end."""

import io
import signal
import sys

import typer

from dfpn.cli import data, kubeflow, labelling, models, run, tracking, training, using
from dfpn.cli.help import Command, Group
from dfpn_core.allocator import collect_rarely
from dfpn_core.errors import RunError
from dfpn_core.text import printable

app = typer.Typer(
    cls=Group,
    help="Detectors for tiny, crowded objects in drone images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    run.run,
    data.ingest,
    data.stats,
    training.train,
    training.tune,
    training.recipes,
    using.evaluate,
    using.compare,
    using.predict,
    tracking.track,
    using.export,
    labelling.label,
    labelling.audit,
    labelling.unpack,
    data.clean,
    models.ui,
    kubeflow.doctor,
):
    app.command()(command)
app.add_typer(models.app, name="models", cls=Group)
app.add_typer(kubeflow.app, name="pipeline", cls=Group)
for registered in (
    one for part in (app, models.app, kubeflow.app) for one in part.registered_commands
):
    registered.cls = Command


def main() -> None:
    collect_rarely()
    # Like Ctrl-C, these unwind the stack, which ends the processes that a command started.
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands.
            signal.signal(number, lambda number, frame: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except Exception as error:
        from dfpn_components.envelope import Failure

        failure = Failure.of(error)
        if not (failure.is_mistake or isinstance(error, RunError)):
            raise
        print(f"Error: {printable(failure.failure, in_lines=True)}", file=sys.stderr)
        sys.exit(2 if failure.is_mistake else 1)
