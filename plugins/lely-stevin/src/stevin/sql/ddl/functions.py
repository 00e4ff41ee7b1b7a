"""CREATE FUNCTION, after the name."""

from stevin.model import relations as model
from stevin.model.parsing import read_type
from stevin.model.sqltext import Cursor


def read_function(cursor: Cursor, name: str) -> model.Function:
    parameters = cursor.listed(lambda: model.Parameter(cursor.name(), read_type(cursor)))
    cursor.expect("RETURNS")
    returns, comment = read_type(cursor), None
    traits = (
        "LANGUAGE SQL",
        "DETERMINISTIC",
        "NOT DETERMINISTIC",
        "CONTAINS SQL",
        "READS SQL DATA",
    )
    while not cursor.accept("RETURN"):
        if cursor.accept("COMMENT"):
            comment = cursor.string() or None
        elif not any(map(cursor.accept, traits)):
            raise cursor.error("'RETURN'")
    return model.Function(
        name=name, parameters=parameters, returns=returns, comment=comment, body=cursor.until(";")
    )
