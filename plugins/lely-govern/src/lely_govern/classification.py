"""Categories and masking rules, to column tags, mask functions and masks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lely.errors import ConfigError, LelyError, did_you_mean, raise_all
from lely.toolkit.documents import Located
from lely_govern.claims import Claim, Compiled, Gap, by_id
from lely_govern.files import Category, MaskingRule, Platform, Taxonomy
from lely_govern.patterns import Pattern, Tree, is_glob
from stevin.model import DataType
from stevin.model.sqltext import literal
from stevin.model.types import TEXTS, VOID

#: What each strategy shows of a text. Of any other type, `redact` and `null` show NULL.
STRATEGIES = {
    "redact": "'***'",
    "hash": "sha2(value, 256)",
    "partial": "concat('***', if(length(value) > 7, right(value, 4), ''))",
    "null": "NULL",
}
#: Databricks' own catalogs, in which nobody can set a tag or a mask.
_READ_ONLY = {"samples", "system"}
#: What stevin puts between a table's name and the rest of its backup's name.
_BACKUP = "__deltaplan_backup_"


class Rule(NamedTuple):
    id: str
    strategy: str = ""
    visible_to: tuple[str, ...] = ()
    #: Instead of a strategy: someone else's function.
    function: str = ""


class Marking(NamedTuple):
    """What one of a category's column patterns asks for, in one catalog."""

    #: The category's id, and then its ancestors'.
    lineage: tuple[str, ...]
    #: The tag's name and value.
    tag: tuple[str, str] | None
    rule: Rule | None
    pattern: Pattern
    #: Whether the pattern was written without a glob.
    exact: bool
    sources: tuple[str, ...]


def markings(platform: Platform, granted: set[str]) -> list[Marking]:
    """Raises all that is wrong with the taxonomy, and with the rules that it uses.

    `granted` are the catalogs that roles give access to. Globs reach those too.
    """
    categories = by_id(
        ((category.id, category) for category in platform.taxonomy.categories), "category", slug
    )
    rules = by_id(((rule.id, rule) for rule in platform.masking.builtins), "masking rule", slug)
    declared = {catalog.name.value.lower() for catalog in platform.workspace.catalogs}
    catalogs = sorted((declared | granted) - _READ_ONLY)
    taxonomy = f"taxonomy:{platform.taxonomy.name}"
    result: list[Marking] = []
    problems: dict[str, LelyError] = {}
    for category in categories.values():
        try:
            lineage = _lineage(category, categories)
            rule = _rule(lineage, rules) if category.columns else None
            ids, tag = tuple(ancestor.id.value for ancestor in lineage), _tag(category)
            sources: tuple[str, ...] = (taxonomy, f"classification:{ids[0]}")
            sources += (f"column_mask:{rule.id}",) if rule else ()
            for written in category.columns:
                if not (patterns := Pattern.of(written, "column").within(catalogs)):
                    raise written.node.error(f"'{written.value}' is in none of the catalogs")
                exact = not is_glob(written.value)
                result += [Marking(ids, tag, rule, pattern, exact, sources) for pattern in patterns]
        except ConfigError as problem:
            problems[str(problem)] = problem
    raise_all(problems.values())
    return result


def _tag(category: Category) -> tuple[str, str] | None:
    if category.tag is None:
        return f"class_{slug(category.id.value)}", category.label or category.id.value
    return None if category.tag.lower() == "none" else (category.tag, category.label)


def without_effect(taxonomy: Taxonomy) -> Iterator[Gap]:
    """What seems to protect something, and does not."""
    parents = {category.parent.value for category in taxonomy.categories if category.parent}
    for category in taxonomy.categories:
        name, handling = category.id.value, category.handling
        sources = (f"classification:{name}",)
        has_mask = handling.masking and slug(handling.masking.value or "") != "none"
        if has_mask and not (category.columns or name in parents):
            problem = f"the category {name} has no `columns`, so it masks nothing"
            yield Gap(handling.masking.node, problem, sources, blocking=False)
        unenforced = {
            "retention_years": handling.retention_years,
            "encryption": handling.encryption,
        }
        if keys := [f"`{key}`" for key, value in unenforced.items() if value is not None]:
            problem = f"lely does nothing about {' and '.join(keys)} of the category {name}"
            yield Gap(category.id.node, problem, sources, blocking=False)


def _lineage(category: Category, categories: Mapping[str, Category]) -> list[Category]:
    lineage = {category.id.value: category}
    while parent := category.parent:
        if parent.value in lineage:
            circle = " → ".join((*lineage, parent.value))
            raise parent.node.error(f"categories are each other's parents: {circle}")
        if parent.value not in categories:
            hint = did_you_mean(parent.value, categories)
            raise parent.node.error(f"there is no category '{parent.value}'", hint)
        category = lineage[parent.value] = categories[parent.value]
    return list(lineage.values())


def _rule(lineage: Sequence[Category], rules: Mapping[str, MaskingRule]) -> Rule | None:
    """The nearest one. A strategy's name stands for a rule that nobody sees through."""
    written = next(filter(None, (category.handling.masking for category in lineage)), None)
    if written is None:
        return None
    if written.value is None:
        raise written.node.error(
            "this can mean two things", 'Write "null" in quotes to show NULL, or none for no mask.'
        )
    if rule := next(
        (rule for name, rule in rules.items() if slug(name) == slug(written.value)), None
    ):
        if rule.function:
            return Rule(rule.id.value, function=rule.function.value.lower().replace("`", ""))
        strategy = _strategy(rule.strategy, "strategy", [*STRATEGIES])
        return Rule(rule.id.value, strategy, rule.visible_to)
    if written.value.lower() == "none":
        return None
    return Rule(written.value, _strategy(written, "masking rule", [*rules, *STRATEGIES]))


def _strategy(written: Located[str | None], noun: str, known: Sequence[str]) -> str:
    name = (written.value or "null").lower().removesuffix("_mask")
    if name not in STRATEGIES:
        raise written.node.error(f"there is no {noun} '{written.value}'", did_you_mean(name, known))
    return name


def add_marks(
    into: Compiled, given: list[Marking], tree: Tree, types: Mapping[tuple[str, ...], DataType]
) -> None:
    """`types` has each column's, by its path."""
    backups = _backups(types)
    marked: dict[tuple[str, ...], list[Marking]] = defaultdict(list)
    matches = [(marking, tree.matching(marking.pattern.parts)) for marking in given]
    matched = {id(marking.pattern.node) for marking, paths in matches if paths}
    for marking, paths in matches:
        parts, node = marking.pattern
        if id(node) not in matched:
            # Before there is any table, a bare column name cannot be told from a misspelt one.
            blocking = marking.exact and (not is_glob(parts[2]) or bool(tree.matching(parts[:3])))
            way_out = " A name with a glob need not match." if blocking else ""
            into.gaps.append(Gap(node, tree.absence(parts) + way_out, marking.sources, blocking))
        in_backups = (
            path for original in backups.tree.matching(parts) for path in backups.paths[original]
        )
        for path in dict.fromkeys((*paths, *in_backups)):
            marked[path].append(marking)
    for path, own_markings in marked.items():
        for marking, mark in _marks(path, types[path], own_markings):
            node = marking.pattern.node
            if isinstance(mark, Claim):
                into.add(mark, node)
            else:
                into.gaps.append(Gap(node, mark, marking.sources, table=".".join(path[:3])))
    unmasked = {
        path: column_type
        for path, column_type in types.items()
        if not any(marking.rule for marking in marked.get(path, ()))
    }
    into.gaps += _bare_fields(given, unmasked)


class _Backups(NamedTuple):
    """The columns of stevin's backups, under the paths that they had in the original tables."""

    tree: Tree
    paths: Mapping[tuple[str, ...], list[tuple[str, ...]]]


def _backups(columns: Iterable[tuple[str, ...]]) -> _Backups:
    """A backup holds the same values as its table, so the same patterns apply to it."""
    paths = defaultdict(list)
    for path in columns:
        if _BACKUP in path[2]:
            paths[(*path[:2], path[2].partition(_BACKUP)[0], path[3])].append(path)
    return _Backups(Tree.with_parents(paths), paths)


def _bare_fields(
    given: list[Marking], unmasked: Mapping[tuple[str, ...], DataType]
) -> Iterator[Gap]:
    """A mask takes a whole column, so a struct's field that a pattern names would stay readable."""
    tree = Tree.with_parents(
        (*path, name) for path, kind in unmasked.items() for name in _field_names(kind)
    )
    for marking in given:
        parts, node = marking.pattern
        for *column, name in tree.matching((*parts[:3], "*", parts[3])) if marking.rule else ():
            problem = (
                f"the field {name} in {'.'.join(column)} would stay readable. "
                "Give that whole column a mask, or narrow this pattern."
            )
            yield Gap(node, problem, marking.sources, table=".".join(column[:3]))


def _field_names(kind: DataType) -> Iterator[str]:
    for child in kind.children:
        if kind.name == "struct":
            yield child.name.lower()
        yield from _field_names(child.type)


def _marks(
    path: tuple[str, ...], kind: DataType, given: list[Marking]
) -> Iterator[tuple[Marking, Claim | str]]:
    """One column's claims, or the problem with one. A category's rule beats its ancestors'."""
    table, column, first = ".".join(path[:3]), path[3], None
    ancestors = {name for marking in given if marking.rule for name in marking.lineage[1:]}
    for marking in given:
        category, rule, sources = marking.lineage[0], marking.rule, marking.sources
        why = (f"category {category}",)
        if marking.tag:
            yield marking, Claim("classification", table, column, *marking.tag, sources, why)
        if rule is None or category in ancestors:
            continue
        first = first or marking
        if first.rule != rule:
            both = f"{first.lineage[0]} and {category}"
            yield marking, f"the categories {both} ask for different masks on {table}.{column}"
        elif kind == VOID:  # a metric view's column, which hides what its tables do
            continue
        elif kind.name not in TEXTS and rule.strategy in ("hash", "partial"):
            yield marking, f"{table}.{column} is {kind!r}, and `{rule.strategy}` takes only text"
        elif rule.function:
            yield marking, Claim("column_mask", table, column, "", rule.function, sources, why)
        else:
            function = mask_function(".".join(path[:2]), rule, kind, sources)
            yield marking, function
            yield marking, Claim("column_mask", table, column, "", function.name, sources, why)


def mask_function(schema: str, rule: Rule, kind: DataType, sources: tuple[str, ...] = ()) -> Claim:
    """It lives beside the tables that it masks, and there is one for each type."""
    is_text = kind.name in TEXTS
    name = f"{schema}.mask_{slug(rule.id)}" + ("" if is_text else f"__{slug(repr(kind))[:150]}")
    hidden = STRATEGIES[rule.strategy if is_text else "null"]
    allowed = " OR ".join(f"is_account_group_member({literal(group)})" for group in rule.visible_to)
    body = f"CASE WHEN {allowed or 'false'} THEN value ELSE {hidden} END"
    why = (f"masking rule {rule.id}",)
    return Claim("function", name, "string" if is_text else repr(kind), "", body, sources, why)


def slug(text: str) -> str:
    """A part of a function's or a tag's name."""
    return re.sub(r"\W+", "_", text.lower()).strip("_")
