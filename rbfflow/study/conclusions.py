"""What the tests allow one to say, in plain sentences."""

from collections.abc import Iterator, Sequence

from rbfflow.study.findings import ENOUGH_DATA_SETS, Contrast, Findings
from rbfflow.study.statistics import ALPHA, Scope, Standing

_MAX_NAMED = 5


def main_conclusions(findings: Findings) -> list[str]:
    """Who leads in each scope, and whether a network is worth it."""
    if not findings.scopes:
        return [f"No {findings.grid.job.rank_by} could be compared, so nothing is ranked."]
    whole, metric = findings.scopes[0], findings.grid.job.rank_by
    sentences = [_of_ranking(scope, metric) for scope in findings.scopes]
    sentences[1:1] = _of_baselines(whole, findings.grid.job.baselines)
    few = whole.testable and not whole.of_folds and len(whole.scores) < ENOUGH_DATA_SETS
    if few and not whole.too_few:
        blocks = "families" if findings.grid.job.by_family else "data sets"
        sentences.append(f"Tests across only {len(whole.scores)} {blocks} can detect little.")
    return [*sentences, *findings.omissions]


def of_contrast(factor: str, contrast: Contrast, scopes: Sequence[Scope]) -> str:
    """Say where each of two levels is the better, and where neither is."""
    first, second = contrast.first, contrast.second
    places: dict[tuple[str, str] | None, list[str]] = {}
    scant = []
    for scope, duel in zip(scopes, contrast.duels, strict=True):
        if duel.too_few:
            scant.append(scope.phrase)
        elif scope.testable:
            order = (first, second) if duel.first_leads else (second, first)
            places.setdefault(order if duel.significant else None, []).append(scope.phrase)
    undecided, between = places.pop(None, []), f"between the {factor}s {first} and {second}"
    clauses = [
        f"the {factor} {order[0]} is significantly better than {order[1]} {_joined(phrases)}"
        for order, phrases in places.items()
        if order
    ]
    if undecided:
        where = f" {_joined(undecided, 'or')}" if clauses or scant else ""
        clauses.append(
            f"there is no significant difference{'' if clauses else ' ' + between}{where}"
        )
    if scant:
        what = "" if clauses else f" {between}"
        clauses.append(
            f"{_joined(scant)} no test could show a difference{what}, as they are too few"
        )
    clauses = clauses or [f"no test is possible {between}"]
    condition = contrast.condition and f"{contrast.condition}, "
    return _sentence(condition + "; ".join(clauses))


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def _of_ranking(scope: Scope, metric: str) -> str:
    first, *others = scope.ranking
    score = f"{metric} {first.score:.3f}"
    if not others:
        return _sentence(
            f"{scope.phrase}, {first.recipe} has {score}, and no other to compare with"
        )
    lead = f"{first.recipe} comes first ({score})"
    if not scope.testable:
        return _sentence(f"{scope.phrase}, {lead}, but one score each allows no test")
    if scope.too_few:
        return _sentence(f"{scope.phrase}, {lead}, but so few could never show a difference")
    level = [standing.recipe for standing in others if not standing.worse]
    if scope.friedman and scope.friedman.p >= ALPHA:
        test = f"Iman–Davenport, {p_text(scope.friedman.p)}"
        verdict = f", but there is no significant difference among the recipes ({test})"
    elif len(level) == len(others):
        verdict = f", but there is no significant difference from {_named(others, 'any')}"
    elif level:
        verdict = (
            f" and is significantly better than {len(others) - len(level)} of the other "
            f"{len(others)}. There is no significant difference from {_joined(level, 'or')}"
        )
    else:
        verdict = f" and is significantly better than {_named(others, 'each')}"
    return _sentence(f"{scope.phrase}, {lead}{verdict}")


def _of_baselines(scope: Scope, baselines: Sequence[str]) -> Iterator[str]:
    network = next((s for s in scope.ranking if s.recipe not in baselines), None)
    baseline = next((s for s in scope.ranking if s.recipe in baselines), None)
    if network is None or baseline is None or not scope.testable or scope.too_few:
        return
    # One of the two comes first, so the other has been tested against it.
    trailing = baseline if network is scope.ranking[0] else network
    ours = f"best network, {network.recipe} ({network.score:.3f}),"
    theirs = f"best baseline, {baseline.recipe} ({baseline.score:.3f})"
    if trailing.worse:
        side = "better" if trailing is baseline else "worse"
        yield f"The {ours} is significantly {side} than the {theirs}."
    else:
        yield f"There is no significant difference between the {ours} and the {theirs}."


def _named(standings: Sequence[Standing], quantifier: str) -> str:
    count = len(standings)
    return standings[0].recipe if count == 1 else f"{quantifier} of the other {count}"


def _joined(parts: Sequence[str], word: str = "and") -> str:
    if len(parts) > _MAX_NAMED:
        parts = [*parts[: _MAX_NAMED - 1], f"{len(parts) - _MAX_NAMED + 1} more"]
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else parts[0]


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
