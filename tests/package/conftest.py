"""Installs the project as its users do. `make test` must have run, and pip must reach an index for the build tools."""

import os
import subprocess

import pytest


def pytest_addoption(parser):
    parser.addoption("--matrix", action="store_true", help="also try the other sources, compilers and options")


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Runs a command outside the checkout and without its Python path, and returns what it printed."""
    folder = tmp_path_factory.mktemp("elsewhere")
    inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}

    def run(*command, **environment):
        variables = inherited | {name: str(value) for name, value in environment.items()}
        done = subprocess.run(list(map(str, command)), cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout

    return run
