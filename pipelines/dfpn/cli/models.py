"""Commands about the registry."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from dfpn.cli import options
from dfpn.cli.output import working_context
from dfpn_core.errors import UserError
from dfpn_core.text import without_secrets

if TYPE_CHECKING:
    from dfpn_components.context import Context
    from dfpn_components.registry.champions import Champions
    from dfpn_components.registry.ledger import Entry

app = typer.Typer(help="Registered models, and who is champion.", no_args_is_help=True)

Reason = Annotated[str, typer.Option(help="Why. It is kept in the history.")]


@app.command("list")
def list_(
    name: Annotated[str | None, typer.Option(help="Only this model.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show each model's versions, and who was champion when."""
    from dfpn.cli.tables import print_models
    from dfpn_components.registry.overview import overview

    with working_context() as context:
        names = [name] if name else context.registry.names()
        models = [overview(context.registry, one) for one in names]
    if as_json:
        print(json.dumps([model.model_dump(mode="json") for model in models], indent=2))
    else:
        print_models(models)


@app.command()
def pull(
    model: options.ModelArgument,
    out: Annotated[str, typer.Option(metavar="DIR")] = "model",
    as_json: options.AsJson = False,
) -> None:
    """Write a version's plain model folder."""
    from dfpn_components.steps.pull import pull

    with working_context() as context:
        classes = pull(context, model, out).classes
    options.say({"model": str(out), "classes": classes}, f"Wrote {out}", as_json)


@app.command()
def promote(
    version: Annotated[str, typer.Argument(help="Its number, or models:/NAME/VERSION.")],
    reason: Reason,
    name: options.Name = "dfpn",
    as_json: options.AsJson = False,
) -> None:
    """Make a version champion whatever the gate says, until `release`."""
    if not reason.strip():
        raise UserError("--reason must say why.")
    with working_context() as context:
        found = context.registry.resolve(
            version if version.startswith("models:") else f"models:/{name}/{version}"
        )
        entry = _champions(context, found.name).force(int(found.version), reason)
    _show(found.name, entry, as_json)


@app.command()
def rollback(
    name: options.Name = "dfpn", reason: Reason = "Rolled back.", as_json: options.AsJson = False
) -> None:
    """Go back to the champion before this one, until `release`."""
    with working_context() as context:
        entry = _champions(context, name).roll_back(reason)
    _show(name, entry, as_json)


@app.command()
def release(
    name: options.Name = "dfpn", reason: Reason = "Released.", as_json: options.AsJson = False
) -> None:
    """Let the gate change the champion again."""
    with working_context() as context:
        entry = _champions(context, name).release(reason)
    _show(name, entry, as_json)


@app.command()
def retire(
    reason: Reason,
    source: Annotated[list[str] | None, typer.Option(help="A source or site. Repeatable.")] = None,
    class_: Annotated[list[str] | None, typer.Option("--class", help="Repeatable.")] = None,
    name: options.Name = "dfpn",
    as_json: options.AsJson = False,
) -> None:
    """Let the next champion do without a source or a class that this one knows."""
    from dfpn_components.steps.retire import retire

    with working_context() as context:
        entry = retire(context, name, source or [], class_ or [], reason)
    _show(name, entry, as_json)


def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve MLflow's pages on this machine's loopback."""
    from dfpn_components.registry.ui import serve

    with working_context() as context:
        registry = context.registry
    if registry.uri.startswith("http"):
        print(f"MLflow is at {without_secrets(registry.uri)}")
    else:
        print(f"Open http://127.0.0.1:{port} and end it with Ctrl-C.", flush=True)
        serve(registry, port)


def _champions(context: "Context", name: str) -> "Champions":
    from dfpn_components.registry.overview import champions_of

    return champions_of(context.registry, name)


def _show(name: str, entry: "Entry", as_json: bool) -> None:
    until = "until `dfpn models release`" if entry.holds else "and the gate may replace it"
    fields = {"name": name, "champion": entry.version, "held": entry.holds} | entry.model_dump(
        mode="json"
    )
    options.say(fields, f"Version {entry.version} is the champion of '{name}', {until}.", as_json)
