"""Reading manifests and compiled graphs."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def output(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


def below(value, key):
    """Every value under `key`, however deep."""
    children = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    )
    own = [value[key]] if isinstance(value, dict) and key in value else []
    return own + [found for child in children for found in below(child, key)]


def named(manifests, kind):
    return {one["metadata"]["name"]: one for one in manifests if one["kind"] == kind}
