"""The conditions of attribute-based policies, such as `has_tag('pii') AND NOT has_tag('open')`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stevin.model.sqltext import Cursor, SqlSyntaxError

Tags = Mapping[str, str | None]


def may_hold(condition: str, levels: Sequence[Tags]) -> bool:
    """False only if it surely does not. `levels` are an object's tags, then those it inherits."""
    # Whether a tag hides an inherited one of the same key is not documented, so both are tried.
    nearest = {key: value for tags in reversed(levels) for key, value in tags.items()}
    try:
        return any(_Condition(Cursor(condition), tags).whole() for tags in (levels, [nearest]))
    except (SqlSyntaxError, RecursionError):
        return True


@dataclass
class _Condition:
    cursor: Cursor
    levels: Sequence[Tags]

    def whole(self) -> bool:
        value = self._either()
        self.cursor.end()
        return value

    def _either(self) -> bool:
        values = [self._both()]
        while self.cursor.accept("OR"):
            values.append(self._both())
        return any(values)

    def _both(self) -> bool:
        values = [self._single()]
        while self.cursor.accept("AND"):
            values.append(self._single())
        return all(values)

    def _single(self) -> bool:
        cursor = self.cursor
        if cursor.accept("NOT"):
            return not self._single()
        if cursor.accept("("):
            value = self._either()
            cursor.expect(")")
            return value
        name = cursor.name().lower().replace("_", "")
        if name in ("true", "false"):
            return name == "true"
        match name, cursor.listed(cursor.string):
            case "hastag", (key,):
                return any(key in tags for tags in self.levels)
            case "hastagvalue", (key, wanted):
                return any(tags.get(key) == wanted for tags in self.levels)
        raise cursor.error("has_tag or has_tag_value")
