"""The program that walks a compiled graph with kfp's local runner."""

import json
import sys
from pathlib import Path

from kfp import components, local

from dfpn.graph.kfp_internals import correct_local_runner
from dfpn_components.cluster.processes import end_with_parent


def main(folder: Path) -> None:
    end_with_parent()
    correct_local_runner()
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(folder / "steps"))
    graph = components.load_component_from_file(str(folder / "graph.yaml"))
    graph(**json.loads((folder / "parameters.json").read_text()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
