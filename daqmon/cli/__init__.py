"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import atexit
import gc
import os
import sys

import click

from daqmon import __version__
from daqmon.base.system import print_in_utf8
from daqmon.cli import actions, admin, commissioning, files, history, run, serve, site_visit
from daqmon.cli.output import echo_error

_SECTIONS: dict[str, list[click.Command]] = {
    "Monitor": [run.run, history.status, history.events, history.show, actions.ack, history.trend],
    "Show": [serve.serve, serve.notify_test, serve.fleet, history.report],
    "Install and commission": [admin.init, admin.doctor, commissioning.baseline, commissioning.model],
    "Visit a breaker": [site_visit.record, site_visit.compare, site_visit.support],
    "Inspect and teach": [history.groups, actions.label, actions.repair, commissioning.retrain, actions.maintenance],
    "Account for the past": [history.audit, history.recompute, admin.backup, admin.migrate],
    "Work with files": [
        files.inspect,
        files.train,
        files.diagnose,
        files.evaluate,
        files.features,
        files.import_,
        files.export,
    ],
    "Practise with no hardware": [serve.demo, run.simulate],
}


class _SectionedGroup(click.Group):
    """A command group whose help lists the commands under headings."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{command.name:11}", command.get_short_help_str(80)) for command in commands])


@click.group(
    cls=_SectionedGroup,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100, "show_default": True},
)
@click.version_option(__version__, message="daqmon %(version)s")
def daqmon() -> None:
    """Listen to a high-voltage circuit breaker, and judge each opening by its vibration."""


def main() -> None:
    """The entry point of the `daqmon` command."""
    # The matrices are small: BLAS threads would only spin, on cores that batches use for processes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # or a last collection of SciPy's modules would take a quarter of a second
    print_in_utf8()
    invoke(None)


def invoke(words: list[str] | None) -> None:
    """Run a command line, printing any user's error without a traceback. It always ends with `SystemExit`.

    None stands for the process's own arguments. Only in those does click expand wildcards, as Windows' shells do not.
    """
    try:
        daqmon(words, prog_name="daqmon")
    except Exception as error:
        if (message := _explanation(error)) is None:
            raise
        echo_error(f"error: {message}")
        given = sys.argv[1:] if words is None else words
        sys.exit(3 if given[:1] == ["status"] else 1)  # to Nagios, 1 would be a mere warning


def _explanation(error: Exception) -> str | None:
    """The message for an error, or None for a bug, whose traceback is wanted."""
    from daqmon.archive.database import ERRORS, describe_error
    from daqmon_models.settings import TrainingError

    match error:
        case TrainingError():
            return str(error)
        case _ if isinstance(error, ERRORS):
            return describe_error(error)
        case OSError():
            return f"{error.filename}: {error.strerror}" if error.filename else str(error)
        case UnicodeEncodeError():
            return f"{error.object[:80]!r} is not valid {error.encoding} text"
    return None
