"""Each factor's effect, from pairs of recipes that differ in that factor alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from rbfflow.study.contenders import FACTORS, Contender
from rbfflow.study.scopes import Duel, Scope, Sides

_MOST_CONTRASTS = 15

# A pair of recipes that differ in one factor, with the levels of the others.
_Pair = tuple[str, str, dict[str, str]]
# The recipes to test, by the first three fields of their Contrast.
_Matches = dict[tuple[str, str, tuple[str, str] | None], Sides]


@dataclass(frozen=True)
class Contrast:
    """One level of a factor against another.

    Attributes:
        within: Another factor and the level that it is held at, or None for all its levels.
        duels: One for each scope.
    """

    first: str
    second: str
    within: tuple[str, str] | None
    duels: tuple[Duel, ...]


@dataclass(frozen=True)
class Effect:
    """A factor's contrasts: over all other factors, and within each level of each."""

    factor: str
    overall: list[Contrast]
    conditional: list[Contrast]


def find_effects(contenders: Sequence[Contender], scopes: Sequence[Scope]) -> list[Effect]:
    """`contenders` come in the order of the ranking."""
    effects = []
    for factor in FACTORS:
        overall: _Matches = {}
        conditional: _Matches = {}
        for (first, second), pairs in _matched(factor, contenders).items():
            overall[first, second, None] = _sides(pairs)
            for within, some in _subsets(pairs):
                conditional[first, second, within] = _sides(some)
        if overall:
            effects.append(Effect(factor, _tested(overall, scopes), _tested(conditional, scopes)))
    return effects


def _matched(factor: str, contenders: Sequence[Contender]) -> dict[tuple[str, str], list[_Pair]]:
    recipes: dict[str, dict[tuple[tuple[str, str], ...], str]] = {}
    for contender in contenders:
        if levels := dict(contender.levels):
            level = levels.pop(factor)
            recipes.setdefault(level, {}).setdefault(tuple(levels.items()), contender.name)
    matched = {
        (a, b): [(recipes[a][rest], recipes[b][rest], dict(rest)) for rest in shared]
        for a, b in combinations(recipes, 2)
        if (shared := [rest for rest in recipes[a] if rest in recipes[b]])
    }
    if len(matched) <= _MOST_CONTRASTS:
        return matched
    # In a sweep over many levels, it is enough to set the leading one against the rest.
    leader = next(iter(matched))[0]
    return {levels: pairs for levels, pairs in matched.items() if leader in levels}


def _subsets(pairs: list[_Pair]) -> Iterator[tuple[tuple[str, str], list[_Pair]]]:
    for other in pairs[0][2]:
        if len(levels := dict.fromkeys(rest[other] for *_, rest in pairs)) > 1:
            for level in levels:
                yield (other, level), [pair for pair in pairs if pair[2][other] == level]


def _sides(pairs: list[_Pair]) -> Sides:
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _tested(matches: _Matches, scopes: Sequence[Scope]) -> list[Contrast]:
    by_scope = [scope.duels(list(matches.values())) for scope in scopes]
    return [
        Contrast(*match, tuple(duels[index] for duels in by_scope))
        for index, match in enumerate(matches)
    ]
