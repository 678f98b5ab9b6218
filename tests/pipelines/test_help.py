"""What the help and the messages tell users to type can be typed."""

import ast
import re
from pathlib import Path

import typer

import dfpn
import dfpn_components
import dfpn_core
from dfpn.cli.main import app


def commands(group=None, path=()):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield (
                (*path, name),
                {o for one in command.params for o in one.opts + one.secondary_opts},
            )


def test_help_shows_no_python_type(call):
    for path in [(), ("models",), *dict(commands())]:
        assert not re.search("<[a-z]", call(*path, "--help")), path


def test_every_command_and_option_that_a_message_names_exists():
    known = {" ".join(path): options for path, options in commands()}
    others = {"--no-serve-artifacts", "--query-gpu"}  # MLflow's and nvidia-smi's.
    folders = (Path(package.__file__).parent for package in (dfpn, dfpn_components, dfpn_core))
    for file in (file for folder in folders for file in folder.rglob("*.py")):
        nodes = ast.walk(ast.parse(file.read_text()))
        for text in (n.value for n in nodes if isinstance(getattr(n, "value", None), str)):
            named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text))
            assert "kubectl" in text or named <= others.union(*known.values()), (file, text)
            for quoted in re.findall("`dfpn ([^`]+)`", text):
                (name,) = (one for one in known if f"{quoted} ".startswith(f"{one} "))
                assert set(re.findall("--[a-z-]+", quoted)) <= known[name], (file, text)
