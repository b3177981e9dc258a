"""Each factor's effect, from pairs of recipes that differ in that factor alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from rbfflow.study.contenders import FACTORS, Contender
from rbfflow.study.scopes import Duel, Scope, Sides

_MAX_CONTRASTS = 15

# Some factors, each with a level.
Setting = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Contrast:
    """One level of a factor against another.

    Attributes:
        within: The other factors that it holds fixed, though the study varies them.
        duels: One for each scope.
    """

    first: str
    second: str
    within: Setting
    duels: tuple[Duel, ...]

    @property
    def condition(self) -> str:
        held = " and ".join(f"the {factor} {level}" for factor, level in self.within)
        return held and f"with {held}"


@dataclass(frozen=True)
class Effect:
    """A factor's contrasts: over all other factors, and within each level of each."""

    factor: str
    overall: list[Contrast]
    conditional: list[Contrast]


@dataclass(frozen=True)
class _Match:
    """Two levels, and their two recipes under each setting of the other factors that has both."""

    first: str
    second: str
    pairs: dict[Setting, tuple[str, str]]

    @property
    def sides(self) -> Sides:
        return [a for a, _ in self.pairs.values()], [b for _, b in self.pairs.values()]

    @property
    def fixed(self) -> Setting:
        return _shared(list(self.pairs))

    def swapped(self) -> "_Match":
        return _Match(self.second, self.first, {s: (b, a) for s, (a, b) in self.pairs.items()})

    def parts(self) -> list["_Match"]:
        """The match at each level of each other factor that varies in it."""
        levels = {level for setting in self.pairs for level in setting} - set(self.fixed)
        return [
            _Match(self.first, self.second, {s: p for s, p in self.pairs.items() if level in s})
            for level in sorted(levels)
        ]


def find_effects(contenders: Sequence[Contender], scopes: Sequence[Scope]) -> list[Effect]:
    """`contenders` come in the order of the ranking. Each contrast has the better level first."""
    effects = []
    for factor in FACTORS:
        if not (matches := _matches(factor, contenders)):
            continue
        duels = scopes[0].duels([match.sides for match in matches])
        matches = [m if d.gain >= 0 else m.swapped() for m, d in zip(matches, duels, strict=True)]
        parts = [part for match in matches for part in match.parts()]
        constant = _shared([setting for match in matches for setting in match.pairs])
        effects.append(
            Effect(factor, _tested(matches, constant, scopes), _tested(parts, constant, scopes))
        )
    return effects


def _matches(factor: str, contenders: Sequence[Contender]) -> list[_Match]:
    recipes: dict[str, dict[Setting, str]] = {}
    for contender in contenders:
        if levels := dict(contender.levels):
            level = levels.pop(factor)
            recipes.setdefault(level, {}).setdefault(tuple(levels.items()), contender.name)
    matches = [
        _Match(a, b, {setting: (recipes[a][setting], recipes[b][setting]) for setting in shared})
        for a, b in combinations(recipes, 2)
        if (shared := [setting for setting in recipes[a] if setting in recipes[b]])
    ]
    if len(matches) <= _MAX_CONTRASTS:
        return matches
    # In a sweep over many levels, it is enough to set the leading one against the rest.
    return [match for match in matches if match.first == matches[0].first]


def _shared(settings: list[Setting]) -> Setting:
    return tuple(level for level in settings[0] if all(level in other for other in settings))


def _tested(matches: list[_Match], constant: Setting, scopes: Sequence[Scope]) -> list[Contrast]:
    by_scope = [scope.duels([match.sides for match in matches]) for scope in scopes]
    return [
        Contrast(
            match.first,
            match.second,
            tuple(level for level in match.fixed if level not in constant),
            tuple(duels[index] for duels in by_scope),
        )
        for index, match in enumerate(matches)
    ]
