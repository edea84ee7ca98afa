import json

import pytest

from uncertain_dynamics.cli.main import app


@pytest.fixture
def call(capsys):
    """Run a subcommand in this process with `--json`, and return its object."""

    def run(*arguments):
        app([*map(str, arguments), "--json"], standalone_mode=False)
        return json.loads(capsys.readouterr().out)

    return run
