"""A second site, on real colour photos: `minsk` has a test split, and `campus` is given none."""

import shutil

from tests.support import dfpn_json, sets


def test_a_second_site_of_cars(real_data, tmp_path):
    first, second = real_data / "cars/minsk", tmp_path / "campus"
    for split in "train", "test":
        shutil.copytree(real_data / "cars/campus" / split, second, dirs_exist_ok=True)

    def week(*sources, settings=()):
        data = [part for source in sources for part in ("--data", source)]
        outcome = dfpn_json("run", *data, "--recipe", "dfpn-n", *sets("steps=250", *settings))
        print(f"\n{outcome['reason']}", *outcome["advice"], sep="\n")
        for version, scores in outcome["held_out"].items():
            print(version, {name: own["AP"] for name, own in scores["sources"].items()})
        return outcome

    warm = ["start=models:/dfpn@champion"]
    assert week(first)["promoted"]
    alone = week(second, settings=warm)
    assert (alone["verdict"], alone["fallen_sources"]) == ("rejected", ["minsk"])
    assert "Train on minsk too" in alone["reason"]
    both = week(first, second, settings=warm)
    assert (both["verdict"], list(both["source_gains"])) == ("promoted", ["campus", "minsk"])
