"""Commands about the registry."""

import json
import shutil
from typing import TYPE_CHECKING, Annotated

import typer

from dfpn_core.errors import UserError
from dfpn_core.text import without_secrets
from pipelines.cli import options

if TYPE_CHECKING:
    from components.registry.champions import Champions
    from components.registry.ledger import Entry

app = typer.Typer(help="Registered models, and who is champion.", no_args_is_help=True)

Reason = Annotated[str, typer.Option(help="Why. It is kept in the history.")]


@app.command("list")
def list_(
    name: Annotated[str | None, typer.Option(help="Only this model.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show each model's versions, and who was champion when."""
    from components.registry.overview import overview
    from components.registry.tracking import Registry
    from pipelines.cli.tables import print_models

    registry = Registry()
    models = [overview(registry, one) for one in ([name] if name else registry.names())]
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
    from components.models import find_model
    from dfpn_core.files import atomically
    from dfpn_core.models.folder import FILES, ModelFolder
    from dfpn_core.outputs import local_path

    target = local_path(out, "--out").absolute()
    if target.exists() and any(target.iterdir()):
        raise UserError(f"{out} is not empty. Give --out a new folder.")
    folder = ModelFolder(find_model(model)).verified()
    classes = folder.card.classes
    with atomically(target) as draft:
        draft.mkdir()
        for name in FILES:
            shutil.copyfile(folder.path / name, draft / name)
    options.say({"model": str(out), "classes": classes}, f"Wrote {out}", as_json)


@app.command()
def promote(
    version: Annotated[str, typer.Argument(help="Its number, or models:/NAME/VERSION.")],
    reason: Reason,
    name: options.Name = "dfpn",
    as_json: options.AsJson = False,
) -> None:
    """Make a version champion whatever the gate says, until `release`."""
    from components.registry.tracking import Registry

    if not reason.strip():
        raise UserError("--reason must say why.")
    found = Registry().resolve(
        version if version.startswith("models:") else f"models:/{name}/{version}"
    )
    _show(found.name, _champions(found.name).force(int(found.version), reason), as_json)


@app.command()
def rollback(
    name: options.Name = "dfpn", reason: Reason = "Rolled back.", as_json: options.AsJson = False
) -> None:
    """Go back to the champion before this one, until `release`."""
    _show(name, _champions(name).roll_back(reason), as_json)


@app.command()
def release(
    name: options.Name = "dfpn", reason: Reason = "Released.", as_json: options.AsJson = False
) -> None:
    """Let the gate change the champion again."""
    _show(name, _champions(name).release(reason), as_json)


@app.command()
def retire(
    reason: Reason,
    source: Annotated[list[str] | None, typer.Option(help="A source or site. Repeatable.")] = None,
    class_: Annotated[list[str] | None, typer.Option("--class", help="Repeatable.")] = None,
    name: options.Name = "dfpn",
    as_json: options.AsJson = False,
) -> None:
    """Let the next champion do without a source or a class that this one knows."""
    from components.retire import retire

    _show(name, retire(name, source or [], class_ or [], reason), as_json)


def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve MLflow's pages on this machine's loopback."""
    from components.registry.tracking import Registry
    from components.registry.ui import serve

    registry = Registry()
    if registry.uri.startswith("http"):
        print(f"MLflow is at {without_secrets(registry.uri)}")
    else:
        print(f"Open http://127.0.0.1:{port} and end it with Ctrl-C.", flush=True)
        serve(registry, port)


def _champions(name: str) -> "Champions":
    from components.registry.overview import champions_of
    from components.registry.tracking import Registry

    return champions_of(Registry(), name)


def _show(name: str, entry: "Entry", as_json: bool) -> None:
    until = "until `dfpn models release`" if entry.holds else "and the gate may replace it"
    fields = {"name": name, "champion": entry.version, "held": entry.holds} | entry.model_dump(
        mode="json"
    )
    options.say(fields, f"Version {entry.version} is the champion of '{name}', {until}.", as_json)
