"""The `tuner` command."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NoReturn

from tuner_core.api.load import as_result, load
from tuner_core.basics.errors import SearchError
from tuner_core.basics.values import printable
from tuner_core.store.reading import read_runs
from tuner_core.views.runs import compare_runs


class _Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, without the usage."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tuner: {printable(message)} (see tuner --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    parser = _make_parser()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows can't encode most characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parser.parse_args(argv)

    try:
        if args.command == "plugins":
            _print_plugins()
        elif args.command == "show":
            print(load(args.store, args.run))
        elif args.command == "runs":
            _print_runs(args.store)
        else:
            _write_report(args.store, args.run, args.output)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 1
    except (SearchError, OSError, ValueError) as error:
        print(f"tuner: {printable(str(error))}", file=sys.stderr)
        return 1
    return 0


def _make_parser() -> _Parser:
    parser = _Parser(prog="tuner", description="Look at Tuner's plugins and stored searches.")
    parser.add_argument("--version", action="version", version=f"tuner {metadata.version('tuner-framework')}")

    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("plugins", help="list the installed plugins, and those that fail to load")
    show = commands.add_parser("show", help="summarise a run in a store, even while it is going")
    report = commands.add_parser("report", help="write a run in a store as an HTML page")
    runs = commands.add_parser("runs", help="compare the runs in a store")

    for command in (show, report, runs):
        command.add_argument("store", type=Path, help="the file that was given as store=")
    for command in (show, report):
        command.add_argument("--run", type=int, default=-1, help="its number in tuner runs; default: the latest")
    report.add_argument("-o", "--output", type=Path, default=Path("report.html"), help="default: report.html")
    return parser


def _print_plugins() -> None:
    # This import is slow, and the other commands don't need it.
    from tuner_core.hooks.registry import KINDS, Registry

    registry = Registry()
    rows = [("KIND", "NAME", "DISTRIBUTION")]
    for kind in KINDS:
        for name, providers in sorted(registry.catalogue(kind).items()):
            clash_note = " (clash)" if len(providers) > 1 else ""
            for provider in providers:
                rows.append((kind, name, f"{provider.owner}{clash_note}"))

    name_width = max(len(name) for _, name, _ in rows)
    lines = [f"{kind:<10} {name:<{name_width}}  {owner}" for kind, name, owner in rows]
    for owner, reason in registry.broken.items():
        lines.append(f"Failed to load: {owner}: {reason}")
    print("\n".join(map(printable, lines)))


def _print_runs(store: Path) -> None:
    problems_and_results = [(run.problem, as_result(run)) for run in read_runs(store)]
    print(compare_runs(problems_and_results))


def _write_report(store: Path, run: int, output: Path) -> None:
    result = load(store, run)
    if output.exists() and output.samefile(store):
        raise ValueError("The report would overwrite the store: choose another --output.")
    result.report(output)
    print(f"Wrote {printable(str(output))}")


if __name__ == "__main__":
    sys.exit(main())
