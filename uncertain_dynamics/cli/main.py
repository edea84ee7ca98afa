"""The `uncertain-dynamics` command. Subcommands import their libraries only when they run."""

import signal
import sys

import typer

from uncertain_dynamics.cli import (
    classify,
    convert,
    doctor,
    evaluate,
    export,
    fetch,
    inspect,
    reproduce,
    run,
    tune,
    watch,
)
from uncertain_dynamics.core.errors import InputError

app = typer.Typer(
    help="Learn an underwater vehicle's dynamics online, with uncertainty.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.run,
    watch.watch,
    evaluate.evaluate,
    export.export,
    inspect.inspect,
    doctor.doctor,
    convert.convert,
    fetch.fetch,
    classify.classify,
    reproduce.reproduce,
    tune.tune,
):
    app.command()(command)


def main() -> None:
    """Run a subcommand. A user's mistake gets one line and no traceback."""
    # Unwinds like Ctrl-C, so that nothing is left half-written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="uncertain-dynamics")
    except InputError as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory; use a smaller model, buffer or recording")
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )


if __name__ == "__main__":
    main()
