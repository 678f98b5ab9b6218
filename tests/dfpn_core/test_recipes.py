import pytest
import yaml

from dfpn_core.errors import UserError
from dfpn_core.recipes import built_in_names, load_recipe


@pytest.mark.parametrize("name", built_in_names())
def test_a_printed_recipe_reads_back_the_same(name, tmp_path):
    recipe = load_recipe(name)
    text = yaml.safe_dump(recipe.model_dump(mode="json"))
    (tmp_path / "mine.yaml").write_text(text, "utf-8-sig", newline="\r\n")
    assert load_recipe(str(tmp_path / "mine.yaml")) == recipe


def test_overrides_are_typed():
    recipe = load_recipe("dfpn-n", ["optimiser.rate=1e-4", "model.scam=false", "input.zoom=[1,2]"])
    assert (recipe.optimiser.rate, recipe.model.scam, recipe.input.zoom) == (1e-4, False, (1, 2))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optimiser.rte=1", "optimiser.rte: no such setting"),
        ("batch=0", "batch: .*greater than 0"),
        ("batch", "not KEY=VALUE"),
        ("batch.size=3", "batch is a value"),
        ("optimiser.rate=.nan", "finite"),
        ("input.zoom=[1,", "not valid YAML"),
        ("input.min_size_px=100", "input.min_size_px: .*multiple of 32"),
        ("level_supervision.onset_epoch=500", "must be below epochs"),
        ("level_supervision.weights=[1,2]", "needs 3 numbers"),
    ],
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(UserError, match=message):
        load_recipe("dfpn-n", [override])
