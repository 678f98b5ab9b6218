"""These tests also run on a stock image, so they take nothing from the fixtures above."""

import pytest
import torch

from dfpn_core.data.scenes import write_scenes
from tests.tiny import ingested


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    write_scenes(folder := tmp_path_factory.mktemp("scenes"), {"train": 24, "val": 4})
    return folder


@pytest.fixture(scope="session")
def dataset(scenes, tmp_path_factory):
    return ingested(scenes, tmp_path_factory.mktemp("store"))[0]
