"""What reads a table or a column."""

from typing import Annotated

from typer import Argument

from lely.report.body import impact_lines
from lely.report.terminal import STYLES
from lely.toolkit.commands import to_json
from lely.toolkit.flags import Debug, Profile, Var
from lely.toolkit.masking import mask_data
from lely.toolkit.text import count
from stevin import api
from stevin.cli import shared
from stevin.cli.shared import Config, Json, Parallel, Target, Warehouse, line
from stevin.model.state import to_data


def impact(
    name: Annotated[
        str,
        Argument(metavar="TABLE[.COLUMN]", help="A full name, or the end of one."),
    ],
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    parallel: Parallel = 8,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Show what reads a table, view, function or column, and what dropping it would do."""
    with shared.command(debug, "Reading") as terminal:
        readers = api.impact(
            *shared.opened(config, target, variables, warehouse_id, profile, parallel), name
        )
        if json:
            terminal.document(to_json(mask_data(to_data(readers._asdict()))))
            return
        number = len(readers.impacts)
        heading = f"Dropping {readers.name} would reach {count(number, 'reader')}:"
        terminal.show(
            [
                line(heading if number else f"No reader of {readers.name} was found.", "bold"),
                *(
                    line(f"  {text}", STYLES[tone])
                    for text, tone, _ in impact_lines(readers.impacts)
                ),
                *(line(text, "yellow") for text in readers.unchecked),
            ]
        )
