"""Categories and masking rules, to column tags, mask functions and masks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lely.errors import ConfigError, LelyError, did_you_mean, raise_all
from lely.toolkit.documents import Located
from lely_govern.claims import Claim, Compiled, Gap, by_id
from lely_govern.files import Category, MaskingRule, Platform, Taxonomy
from lely_govern.patterns import Pattern, Tree, is_glob
from stevin.model import DataType
from stevin.model.sqltext import literal
from stevin.model.types import TEXTS

#: What each strategy shows of a text. Of any other type, `redact` and `null` show NULL.
_STRATEGIES = {
    "redact": "'***'",
    "hash": "sha2(value, 256)",
    "partial": "concat('***', if(length(value) > 7, right(value, 4), ''))",
    "null": "NULL",
}
#: Databricks' own catalogs, in which nobody can set a tag or a mask.
_READ_ONLY = {"samples", "system"}


class Rule(NamedTuple):
    id: str
    strategy: str
    visible_to: tuple[str, ...] = ()


class Marking(NamedTuple):
    """What one of a category's column patterns asks for, in one catalog."""

    #: The category's id, and then its ancestors'.
    lineage: tuple[str, ...]
    label: str
    rule: Rule | None
    pattern: Pattern
    #: Whether the pattern was written without a glob.
    exact: bool
    sources: tuple[str, ...]


def markings(platform: Platform, granted: set[str]) -> list[Marking]:
    """Raises all that is wrong with the taxonomy, and with the rules that it uses.

    `granted` are the catalogs that roles give access to. Globs reach those too.
    """
    categories = by_id(((it.id, it) for it in platform.taxonomy.categories), "category", _slug)
    rules = by_id(((it.id, it) for it in platform.masking.builtins), "masking rule", _slug)
    declared = {catalog.name.value.lower() for catalog in platform.workspace.catalogs}
    catalogs = sorted((declared | granted) - _READ_ONLY)
    taxonomy = f"taxonomy:{platform.taxonomy.name}"
    found: list[Marking] = []
    problems: dict[str, LelyError] = {}
    for category in categories.values():
        try:
            lineage = _lineage(category, categories)
            rule = _rule(lineage, rules) if category.columns else None
            ids, label = tuple(it.id.value for it in lineage), category.label or category.id.value
            sources: tuple[str, ...] = (taxonomy, f"classification:{ids[0]}")
            sources += (f"column_mask:{rule.id}",) if rule else ()
            for written in category.columns:
                if not (patterns := Pattern.of(written, "column").within(catalogs)):
                    raise written.node.error(f"'{written.value}' is in none of the catalogs")
                exact = not is_glob(written.value)
                found += [Marking(ids, label, rule, one, exact, sources) for one in patterns]
        except ConfigError as problem:
            problems[str(problem)] = problem
    raise_all(problems.values())
    return found


def idle(taxonomy: Taxonomy) -> Iterator[Gap]:
    """The categories that seem to mask something, and do not."""
    parents = {it.parent.value for it in taxonomy.categories if it.parent}
    for it in taxonomy.categories:
        said = it.handling.masking
        if (
            said
            and _slug(said.value or "") != "none"
            and not (it.columns or it.id.value in parents)
        ):
            problem = f"the category {it.id.value} has no `columns`, so it masks nothing"
            yield Gap(said.node, problem, (f"classification:{it.id.value}",), blocking=False)


def _lineage(category: Category, categories: Mapping[str, Category]) -> list[Category]:
    found = {category.id.value: category}
    while parent := category.parent:
        if parent.value in found:
            circle = " → ".join((*found, parent.value))
            raise parent.node.error(f"categories are each other's parents: {circle}")
        if parent.value not in categories:
            hint = did_you_mean(parent.value, categories)
            raise parent.node.error(f"there is no category '{parent.value}'", hint)
        category = found[parent.value] = categories[parent.value]
    return list(found.values())


def _rule(lineage: Sequence[Category], rules: Mapping[str, MaskingRule]) -> Rule | None:
    """The nearest one. A strategy's name stands for a rule that nobody sees through."""
    said = next((it.handling.masking for it in lineage if it.handling.masking), None)
    if said is None:
        return None
    if said.value is None:
        raise said.node.error(
            "this can mean two things", 'Write "null" in quotes to show NULL, or none for no mask.'
        )
    if rule := next((it for name, it in rules.items() if _slug(name) == _slug(said.value)), None):
        strategy = _strategy(rule.strategy, "strategy", [*_STRATEGIES])
        return Rule(rule.id.value, strategy, rule.visible_to)
    if said.value.lower() == "none":
        return None
    return Rule(said.value, _strategy(said, "masking rule", [*rules, *_STRATEGIES]))


def _strategy(written: Located[str | None], noun: str, known: Sequence[str]) -> str:
    name = (written.value or "null").lower().removesuffix("_mask")
    if name not in _STRATEGIES:
        raise written.node.error(f"there is no {noun} '{written.value}'", did_you_mean(name, known))
    return name


def add_marks(
    into: Compiled, given: list[Marking], tree: Tree, types: Mapping[tuple[str, ...], DataType]
) -> None:
    """`types` has each column's, by its path."""
    marked: dict[tuple[str, ...], list[Marking]] = defaultdict(list)
    paths = [tree.matching(marking.pattern.parts) for marking in given]
    matched = {id(marking.pattern.node) for marking, own in zip(given, paths, strict=True) if own}
    for marking, own in zip(given, paths, strict=True):
        parts, node = marking.pattern
        if id(node) not in matched:
            # Before there is any table, a bare column name cannot be told from a misspelt one.
            blocking = marking.exact and (not is_glob(parts[2]) or bool(tree.matching(parts[:3])))
            way_out = " A name with a glob need not match." * blocking
            into.gaps.append(Gap(node, tree.absence(parts) + way_out, marking.sources, blocking))
        for path in own:
            marked[path].append(marking)
    for path, own_markings in marked.items():
        for marking, made in _marks(path, types[path], own_markings):
            if isinstance(made, Claim):
                into.add(made, marking.pattern.node)
            else:
                into.gaps.append(Gap(marking.pattern.node, made, marking.sources))
    unmasked = {at: it for at, it in types.items() if not any(m.rule for m in marked.get(at, ()))}
    into.gaps += _bare_fields(given, unmasked)


def _bare_fields(
    given: list[Marking], unmasked: Mapping[tuple[str, ...], DataType]
) -> Iterator[Gap]:
    """A mask takes a whole column, so a struct's field that a pattern names would stay readable."""
    fields = [(*path, name) for path, kind in unmasked.items() for name in _field_names(kind)]
    tree = Tree(path[:depth] for path in fields for depth in range(1, 6))
    for marking in (it for it in given if it.rule):
        parts, node = marking.pattern
        for *column, name in tree.matching((*parts[:3], "*", parts[3])):
            problem = (
                f"the field {name} in {'.'.join(column)} would stay readable. "
                "Give that whole column a mask, or narrow this pattern."
            )
            yield Gap(node, problem, marking.sources)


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
        tag = f"class_{_slug(category)}"
        yield marking, Claim("classification", table, column, tag, marking.label, sources, why)
        if rule is None or category in ancestors:
            continue
        first = first or marking
        if first.rule != rule:
            both = f"{first.lineage[0]} and {category}"
            yield marking, f"the categories {both} ask for different masks on {table}.{column}"
        elif kind.name not in TEXTS and rule.strategy in ("hash", "partial"):
            yield marking, f"{table}.{column} is {kind!r}, and `{rule.strategy}` takes only text"
        else:
            function = _function(".".join(path[:2]), rule, kind, sources)
            yield marking, function
            yield marking, Claim("column_mask", table, column, "", function.name, sources, why)


def _function(schema: str, rule: Rule, kind: DataType, sources: tuple[str, ...]) -> Claim:
    """It lives beside the tables that it masks, and there is one for each type."""
    is_text = kind.name in TEXTS
    name = f"{schema}.mask_{_slug(rule.id)}" + ("" if is_text else f"__{_slug(repr(kind))[:150]}")
    hidden = _STRATEGIES[rule.strategy if is_text else "null"]
    allowed = " OR ".join(f"is_account_group_member({literal(it)})" for it in rule.visible_to)
    body = f"CASE WHEN {allowed or 'false'} THEN value ELSE {hidden} END"
    why = (f"masking rule {rule.id}",)
    return Claim("function", name, "string" if is_text else repr(kind), "", body, sources, why)


def _slug(text: str) -> str:
    """A part of a function's or a tag's name."""
    return re.sub(r"\W+", "_", text.lower()).strip("_")
