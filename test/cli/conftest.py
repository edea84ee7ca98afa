import json
import signal
import sys
from subprocess import CompletedProcess

import pytest

from uncertain_dynamics.cli.main import app, main


@pytest.fixture
def call(capsys):
    """Run a subcommand in this process with `--json`, and return its object."""

    def run(*arguments):
        app([*map(str, arguments), "--json"], standalone_mode=False)
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def command(capsys, monkeypatch):
    """Run the command's `main` in this process, and return what a shell would get."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["uncertain-dynamics", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        status, (out, err) = end.value.code, capsys.readouterr()
        if isinstance(status, str):  # Python prints it, and exits with 1.
            status, err = 1, f"{err}{status}\n"
        return CompletedProcess(arguments, status, out, err)

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)
