"""Packs what the check needs besides this checkout: a part of a labelled set, and wheels."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.gpu_check import BUNDLE, WHEELS
from benchmarks.inputs import ingested, write_coco
from dfpn_core.data.dataset import Dataset
from dfpn_core.hashing import hash_fraction

_SPLIT_BYTES = {"train": 22e6, "val": 8e6}


def pack_data(dataset: Dataset, folder: Path) -> None:
    for split, room in _SPLIT_BYTES.items():
        (folder / split).mkdir(parents=True)
        chosen = []
        for record in sorted(dataset.split(split), key=lambda r: hash_fraction(r.image.sha256)):
            if (room := room - len(encoded := dataset.read(record))) < 0:
                break
            chosen.append(replace(record, name=f"{len(chosen)}-{Path(record.name).name}"))
            (folder / split / chosen[-1].name).write_bytes(encoded)
        write_coco(folder / split / "labels.json", chosen, dataset.classes)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check.bundle", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of labelled images")
    parser.add_argument("--python", default="3.12", help="the GPU machine's version")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as store:
        dataset = ingested(arguments.data, Path(store))
        shutil.rmtree(BUNDLE, ignore_errors=True)
        pack_data(dataset, BUNDLE / "data")
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
    download += ["--only-binary=:all:", f"--python-version={arguments.python}"]
    download += [f"--requirement={WHEELS}", f"--constraint={BUNDLE.parent / 'constraints.txt'}"]
    subprocess.check_call([*download, f"--dest={BUNDLE / 'wheels'}"])
    size = sum(file.stat().st_size for file in BUNDLE.rglob("*"))
    print(f"Wrote {BUNDLE}, {size / 1e6:.0f} MB. Copy this checkout, and run `make gpu-check`.")


if __name__ == "__main__":
    main()
