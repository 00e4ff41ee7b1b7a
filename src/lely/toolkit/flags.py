"""What the command lines of lely and its plugins have in common."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Exit, Option, Typer
from typer.core import TyperCommand, TyperOption


class ListLook(StrEnum):
    rich = "rich"
    json = "json"


ListFormat = Annotated[ListLook, Option("--format", "-f", help="What to print on stdout.")]
Profile = Annotated[str | None, Option("--profile", "-p", help="The Databricks profile.")]
#: Read it with `lely.toolkit.targets.parse_variables`.
Var = Annotated[
    list[str] | None, Option("--var", metavar="NAME=VALUE", help="Set a variable for this run.")
]
Verbose = Annotated[
    bool, Option("--verbose", help="Also show bookkeeping, fingerprints and unused outputs.")
]
Debug = Annotated[bool, Option("--debug", help="Show tracebacks.")]


def output_option(help: str) -> object:
    """`-o`, which is one key from `-c`, and so overwrites no source file."""

    def not_a_source(path: Path | None) -> Path | None:
        sources = (".yml", ".yaml", ".toml", ".py", ".sql", ".csv")
        if path and path.suffix.lower() in sources and path.exists():
            raise BadParameter(f"{path} looks like a source file, so it is not overwritten")
        return path

    return Option("--output", "-o", help=help, callback=not_a_source)


Output = Annotated[Path | None, output_option("Write to this file.")]


class _Command(TyperCommand):
    """Refuses `-t dev -t prod`, of which the last would otherwise win in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(args=list(args))[2]
        for option, times in Counter(given).items():
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and times > 1 and not ctx.resilient_parsing:
                ctx.fail(f"{' or '.join(option.opts)} is given {times} times, and takes one value.")
        return super().parse_args(ctx, args)


class _App(Typer):
    def command(self, name: str | None = None, **settings: Any) -> Any:
        return super().command(name, **{"cls": _Command, **settings})


def new_app(help: str | None, version: str | None = None) -> Typer:
    """An app with plain help. One that is a program of its own gives its name and `version`."""
    app = _App(
        help=help,
        no_args_is_help=True,
        add_completion=version is not None,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    def print_version(asked: bool) -> None:
        if asked:
            print(version)
            raise Exit

    flag = Option("--version", callback=print_version, is_eager=True, help="Print the version.")

    def root(version: Annotated[bool, flag] = False) -> None:
        pass

    if version:
        app.callback()(root)
    return app
