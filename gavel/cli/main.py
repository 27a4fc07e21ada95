"""Reads the command line, runs one command, and turns whatever ends it into an exit status."""

import argparse
import gc
import os
import signal
import sys
from typing import NoReturn

from gavel.cli.commands import COMMANDS, EVERYWHERE, LOCAL_ONLY
from gavel.cli.output import BAD_INPUT, FAILED, INTERRUPTED, Output
from gavel.protocols.errors import GavelError, InputError

_EXAMPLES = """examples:
  gavel run "Compare these three offers" --input offers/
  gavel run goal.yaml --budget-usd 0.50 --json
  gavel check report.docx --input sources/ --html checked.html

`gavel COMMAND --help` lists a command's options.
Exit status: 0 done, 1 failed, partial or cancelled, 2 bad input, 3 paused."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See: {self.prog} --help")


def _parser(words: list[str]) -> _Parser:
    # Without defaults, an option before the command's name survives the command's own parser.
    shared = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    for add in EVERYWHERE:
        add(shared)
    parser = _Parser(
        prog="gavel",
        description="A goal in, a checked deliverable out: specialist agents bid for the work.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        parents=[shared],
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    for name, command in COMMANDS.items():
        own = commands.add_parser(
            name, help=command.help, description=command.help, parents=[shared], allow_abbrev=False
        )
        for add in command.options if name in words else ():
            add(own)
    return parser


def _dispatch(words: list[str], output: Output) -> int:
    parser = _parser(words)
    args, extra = parser.parse_known_args(
        words, argparse.Namespace(config=None, home=None, url=None)
    )
    # argparse cannot take up a list of words again after an option has interrupted it.
    if extra and hasattr(args, "words") and not any(word.startswith("-") for word in extra):
        args.words += extra
    elif extra:
        quote = hasattr(args, "goal") and not extra[0].startswith("-")
        hint = "Put a sentence in quotes, and --input before each path. " if quote else ""
        command = " ".join(filter(None, ("gavel", args.command)))
        raise InputError(f"unknown arguments: {' '.join(extra)}. {hint}See: {command} --help")
    if args.version:
        from importlib.metadata import version

        output.report({"version": (number := version("gavel-agents"))}, f"gavel {number}")
        return 0
    if args.command is None:
        output.note(parser.format_help())
        raise InputError("name a command.")
    # Imports make many objects and no garbage.
    gc.set_threshold(100_000)
    if args.url and args.command in LOCAL_ONLY:
        raise InputError(
            f"`gavel {args.command}` acts on this machine, so it takes no --url. "
            "To see how a server is doing: gavel agents --url URL"
        )
    from gavel.cli.invocation import execute

    return execute(COMMANDS[args.command].target, args, output)


def main() -> NoReturn:
    words = sys.argv[1:]
    output = Output(as_json="--json" in words)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = _dispatch(words, output)
    except SystemExit as asked:
        status = asked.code if isinstance(asked.code, int) else FAILED
    except KeyboardInterrupt:
        output.error("interrupted.")
        status = INTERRUPTED
    except GavelError as error:
        output.error(str(error))
        status = BAD_INPUT if isinstance(error, InputError) else FAILED
    output.flush()
    # A plugin's threads, or one left in a download, must not hold the command open.
    os._exit(status or (FAILED if output.lost else 0))
