"""Commands that train without registering."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from pipelines.cli import options
from pipelines.cli.reading import reads_sources

if TYPE_CHECKING:
    from dfpn_core.data.ingest.options import IngestOptions


@reads_sources
def train(
    reading: "IngestOptions",
    data: options.Sources,
    recipe: options.OneRecipe = None,
    overrides: options.Overrides = None,
    minutes: options.Minutes = None,
    workers: options.Workers = 1,
    fresh: options.Fresh = False,
    as_json: options.AsJson = False,
) -> None:
    """Train a model folder."""
    (settings,) = options.checked_recipes(
        [recipe or options.default_recipe()], overrides or [], minutes
    )

    from components.ingest import ingest
    from components.results import Training
    from components.train import train
    from pipelines.cli.tables import print_trained
    from pipelines.cli.watch import watching

    with watching():
        trained = train(
            ingest(data, reading), settings, Training(minutes=minutes, workers=workers, fresh=fresh)
        )
    options.show(trained, print_trained, as_json)


@reads_sources
def tune(
    reading: "IngestOptions",
    data: options.Sources,
    recipe: options.OneRecipe = None,
    overrides: options.Overrides = None,
    minutes: Annotated[float | None, typer.Option(help="The whole search's budget.")] = None,
    workers: options.Workers = 1,
    fresh: options.Fresh = False,
    name: Annotated[str, typer.Option(help="The MLflow experiment.")] = "dfpn",
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Copy the winner, its recipe and the plot here."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Search level supervision, or the recipe's own search space, for the best model."""
    (settings,) = options.checked_recipes(
        [recipe or options.default_recipe()], overrides or [], minutes
    )

    from components.ingest import ingest
    from components.results import Training
    from components.train import train
    from components.tune import copy_results, output_folder
    from dfpn_core.location import Location
    from dfpn_core.search.space import with_search
    from pipelines.cli.tables import print_trained
    from pipelines.cli.watch import watching

    results = output_folder(Location.of(out)) if out else None
    with watching():
        training = Training(minutes=minutes, workers=workers, fresh=fresh)
        trained = train(ingest(data, reading), with_search(settings), training, name)
        if results:
            with results.writing() as folder:
                trained = copy_results(trained, folder)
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
    from dfpn_core.recipes import as_yaml, built_in_names, load_recipe
    from pipelines.cli.tables import print_table

    if name:
        recipe = load_recipe(name, overrides or [])
        options.say(recipe.model_dump(mode="json"), as_yaml(recipe), as_json)
        return
    descriptions = {name: load_recipe(name).description for name in built_in_names()}
    if as_json:
        print(json.dumps(descriptions))
    else:
        print_table(("recipe", "description"), descriptions.items(), align="left")
