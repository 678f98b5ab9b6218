"""Commands that train without registering."""

import json
from typing import Annotated, Any

import typer

from dfpn import api
from dfpn.cli import options
from dfpn.cli.output import working
from dfpn.cli.reading import Reading, reads_sources


@reads_sources
@options.trains
def train(
    reading: Reading,
    training: dict[str, Any],
    data: options.Sources,
    recipe: options.OneRecipe = None,
    as_json: options.AsJson = False,
) -> None:
    """Train a model folder."""
    from dfpn.cli.tables import print_trained

    with working():
        trained = api.train(data, recipe, reading=reading, **training)
    options.show(trained, print_trained, as_json)


@reads_sources
@options.trains
def tune(
    reading: Reading,
    training: dict[str, Any],
    data: options.Sources,
    recipe: options.OneRecipe = None,
    name: Annotated[str, typer.Option(help="The MLflow experiment.")] = "dfpn",
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Copy the winner, its recipe and the plot here."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Search level supervision, or the recipe's own search space, for the best model."""
    from dfpn.cli.tables import print_trained

    with working():
        trained = api.tune(data, recipe, name=name, out=out, reading=reading, **training)
    if as_json:
        fields = trained.model_dump(mode="json")
        search = fields.pop("search")
        print(json.dumps(fields | search, indent=2))
    else:
        print_trained(trained)


def recipes(
    name: Annotated[str | None, typer.Argument(help="Print this recipe in full.")] = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """List the built-in recipes, or print one as YAML to start your own from."""
    from dfpn.cli.tables import print_table
    from dfpn_core.recipes import as_yaml, built_in_names, load_recipe

    if name:
        recipe = load_recipe(name, overrides or [])
        options.say(recipe.model_dump(mode="json"), as_yaml(recipe), as_json)
        return
    descriptions = {name: load_recipe(name).description for name in built_in_names()}
    if as_json:
        print(json.dumps(descriptions))
    else:
        print_table(("recipe", "description"), descriptions.items(), align="left")
