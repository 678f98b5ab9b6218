"""Each kind of stored file comes to each harm. A command gives its result, or names the file."""

import json
import shutil
import sys
import zlib
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pytest

from dfpn.cli.main import main
from dfpn_components.cluster.stopping import StoppedError
from dfpn_components.registry import champions
from dfpn_core.data.scenes import write_scenes
from dfpn_core.errors import UserError
from dfpn_core.hashing import file_hash
from tests.harms import HARMS, litter
from tests.homes import barely_from, week
from tests.support import registry, sets
from tests.tiny import TINY, finish, ingested, tiny_job

CHAMPION = "models:/dfpn@champion"
LOST = "steps=4", "seed=7"
SEARCH = "search={onset_shares: [0.5], weights: [2]}"
OF_THE_HOME = {"ledger_entry", "candidates"}
# What is harmed -> what reads it.
KINDS = {
    "datasets/shards/*": "evaluate version ingest gate",
    "datasets/sound/*": "ingest",
    "datasets/versions/*": "version gate evaluate",
    "datasets/sources/*.json": "ingest",
    "datasets/sources/*.parquet": "relabel",
    "datasets/places/*/*": "resplit",
    "cache/images/*": "resume",
    "cache/models/*/model.safetensors": "pull predict gate",
    "cache/models/*/*.json": "pull gate",
    "runs/*/checkpoints/*": "resume",
    "runs/*/model/model.safetensors": "train",
    "runs/*/model/model.json": "train",
    "runs/*/model/seen.json": "train",
    "runs/*/model/curves.json": "train",
    "runs/*/val.parquet": "again",
    "runs/*/search.json": "tune clean",
    "runs/*/winner.yaml": "tune",
    "ledgers/*/*.json": "list gate rollback",
    "mlflow/mlflow.db": "list predict gate",
    "mlflow/artifacts/*/*/artifacts/model/model.safetensors": "uncached rollback",
    "mlflow/artifacts/*/*/artifacts/model/*.json": "uncached",
    "mlflow/artifacts/*/*/artifacts/model/MLmodel": "proved",
    "mlflow/artifacts/*/*/artifacts/model/code/*/inference/predictor.py": "proved",
    "mlflow/artifacts/*/*/artifacts/check/*": "proved",
    "model.onnx": "onnx",
}


def command(*arguments):
    output, errors = StringIO(), StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(output), redirect_stderr(errors):
        patch.setattr(sys, "argv", ["dfpn", *map(str, arguments), "--json"])
        patch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as exit_:
            main()
    if exit_.value.code:
        assert exit_.value.code == 2, errors.getvalue()
        raise UserError(errors.getvalue())
    return json.loads(output.getvalue())


class Readers:
    """Each gives what must not change."""

    def __init__(self, scenes, model):
        self.scenes, self.model, self.data_version = scenes, model, None

    def _weights(self, *settings):
        result = command("train", "--data", self.scenes, "--recipe=dfpn-n", *sets(*settings))
        return file_hash(Path(result["model"], "model.safetensors"))

    def ingest(self, home):
        return command("ingest", self.scenes)["version"]

    def relabel(self, home):
        return command("ingest", self.scenes, "--rename=car=van")["version"]

    def resplit(self, home):
        """A source whose val was made in two steps, which one step would make otherwise."""
        return command("ingest", self.grown, "--rename=car=van")["version"]

    def evaluate(self, home):
        return command("evaluate", "--data", self.scenes, "--model", self.model.path)

    def version(self, home):
        return command("evaluate", "--data", self.data_version, "--model", self.model.path)

    def train(self, home):
        return self._weights(*barely_from(self.model))

    def resume(self, home):
        return self._weights(*TINY, *LOST)

    def tune(self, home):
        result = command("tune", "--data", self.scenes, "--recipe=dfpn-n", *sets(*TINY, SEARCH))
        return file_hash(Path(result["model"], "model.safetensors")), Path(
            result["recipe"]
        ).read_text()

    def clean(self, home):
        return len(command("clean")["removed"])

    def gate(self, home):
        return week(self.scenes, [*TINY, "steps=1"]).model_dump(exclude=OF_THE_HOME)

    def again(self, home):
        return week(self.scenes, barely_from(self.model)).model_dump(exclude=OF_THE_HOME)

    def list(self, home):
        (model,) = command("models", "list")
        if model["problem"]:
            raise UserError(model["problem"])
        return model["champion"], model["history"][:3], len(model["versions"]) > 1

    def pull(self, home):
        shutil.rmtree(out := home / "pulled", ignore_errors=True)
        command("models", "pull", CHAMPION, "--out", out)
        return {file.name: file_hash(file) for file in out.iterdir()}

    def uncached(self, home):
        shutil.rmtree(home / "cache/models")
        return self.pull(home)

    def predict(self, home):
        return command("predict", CHAMPION, self.scenes / "val")

    def onnx(self, home):
        return command("predict", home / "model.onnx", self.scenes / "val")

    def rollback(self, home):
        return command("models", "rollback")["champion"]

    def proved(self, home):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(champions, "require_expected_boxes", PROOF)
            return command("models", "promote", 1, "--reason=Why")["champion"]


PROOF = champions.require_expected_boxes


@pytest.fixture(scope="module")
def whole(scenes, tmp_path_factory):
    """A home with a history, an interrupted run and a search; and the readers' results there."""
    folder = tmp_path_factory.mktemp("whole")
    dataset = ingested(scenes, folder / "store")[0]
    readers = Readers(scenes, finish(tiny_job(dataset, folder / "run", "steps=80", "batch=8")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DFPN_HOME", str(home := folder / "home"))
        patch.setattr(champions, "require_expected_boxes", lambda *_: None)
        readers.data_version = readers.ingest(home)
        write_scenes(folder / "pool", {"train": 60})
        (grown := folder / "grown").mkdir()
        for pattern in "*-003?.*", "*-00[45]?.*":
            for file in folder.glob(f"pool/train/{pattern}"):
                shutil.copy(file, grown)
            command("ingest", grown)
        readers.grown = grown
        for seed in 0, 1:
            week(scenes, [*barely_from(readers.model), f"seed={seed}"])
        champions.Champions(registry(), "dfpn").force(2, "To have a history.")
        command("models", "release")
        command("export", CHAMPION, "--out", home / "model.onnx")
        readers.tune(home)
        for step in 1, 2:
            with pytest.MonkeyPatch.context() as stopping:
                stopping.setattr("dfpn_components.cluster.work._describe", _stopping_at(step))
                with pytest.raises(UserError, match="Stopped"):
                    readers.resume(home)
        expected = {}

        def result_of(name):
            if name not in expected:
                with pytest.MonkeyPatch.context() as own:
                    own.setenv("DFPN_HOME", str(copy := shutil.copytree(home, folder / name)))
                    expected[name] = getattr(readers, name)(copy)
            return expected[name]

        yield home, readers, result_of


def _stopping_at(step):
    def describe(progress):
        if progress.step == step:
            raise StoppedError("Stopped.")
        return ""

    return describe


@pytest.mark.parametrize("harm", HARMS, ids=lambda harm: harm.__name__)
@pytest.mark.parametrize("kind", KINDS)
def test_damage(whole, home, kind, harm):
    original, readers, result_of = whole
    shutil.copytree(original, home)
    rng = np.random.default_rng(zlib.crc32(f"{kind} {harm.__name__}".encode()))
    files = sorted(home.glob(kind))
    assert files
    for file in (file for file in files if file.stat().st_size or harm in HARMS[2:]):
        harm(file, rng)
    for name in KINDS[kind].split():
        try:
            result = getattr(readers, name)(home)
        except UserError as error:
            result = error
        if isinstance(result, UserError) and harm is not litter:
            is_folder_lost = not any(files[0].parent.glob("*.*"))
            names = [files[0].parent.name] * is_folder_lost + [file.stem for file in files]
            assert any(one in str(result) for one in names), name
        else:
            assert result == result_of(name), name
