"""The steps of `register`, for a training or a new threshold: judge it, and add its version."""

from contextlib import suppress
from dataclasses import replace

from rbfflow.cuts.decision import Decision
from rbfflow.io.source import Source
from rbfflow.model.model import Model
from rbfflow.promotion.contest import Anchor
from rbfflow.promotion.gate import (
    fingerprint,
    is_new_cut,
    judge,
    judge_first,
    judge_new_cut,
    objections,
    refuse,
    terms,
)
from rbfflow.promotion.keys import Gate, VersionLimits
from rbfflow.promotion.new_threshold import judge_threshold
from rbfflow.promotion.outcomes import Promotion, Verdict
from rbfflow.tracking.faults import TrackingError
from rbfflow.tracking.models import AbsentModelError, with_seen_rows
from rbfflow.tracking.record import Record, keys_for
from rbfflow.tracking.registry import Candidate, Registry
from rbfflow.tracking.run import Run
from rbfflow.validation.cross_validation import CrossValidation
from rbfflow.validation.fairness import GroupFairness
from rbfflow.validation.leaks import Leak
from rbfflow.validation.scores import CVScores


def challenge(
    registry: Registry,
    gate: Gate,
    cv: CrossValidation,
    cv_scores: CVScores,
    model: Model,
    leaks: list[Leak],
    fairness: list[GroupFairness],
) -> Candidate:
    """Judge the model by itself, and then against the champion if there is one."""
    if gate.approval:
        registry.require_approval()
    rival = registry.champion()
    if barred := objections(gate, cv, cv_scores, model, leaks, fairness):
        verdict = refuse(gate, cv_scores, barred)
    elif rival is None:
        verdict = judge_first(gate, cv_scores)
    else:
        verdict = _against(rival, registry, gate, cv, cv_scores, model)
    limits = VersionLimits.model_validate(gate.model_dump())
    return Candidate(fingerprint(cv), terms(gate, rival, bool(barred)), rival, verdict, limits)


def _against(
    rival: int,
    registry: Registry,
    gate: Gate,
    cv: CrossValidation,
    cv_scores: CVScores,
    model: Model,
) -> Verdict:
    # Only a model that is known to be absent counts. Any other fault leaves all undecided.
    try:
        champion = with_seen_rows(registry.store, registry.model(rival))
    except AbsentModelError as fault:
        return Verdict(False, f"The champion cannot be loaded: {fault}")
    rolled_back = {}
    for version in registry.held_back():
        # A version that has been deleted holds nothing back.
        with suppress(AbsentModelError):
            if (withdrawn := registry.model(version)).info.recipe == model.info.recipe:
                rolled_back[version] = with_seen_rows(registry.store, withdrawn)
    # A job that names its metric, or a champion with a cut for each row, asks for a comparison.
    by_its_rule = gate.compare is None and champion.costs is None
    if by_its_rule and not rolled_back and is_new_cut(model, champion):
        return judge_new_cut(gate, cv_scores)
    anchor = Anchor(rival, champion)
    if (version := registry.anchor_of(rival)) != rival:
        with suppress(AbsentModelError):
            anchor = Anchor(version, registry.model(version))
    return judge(gate, cv, model, champion, rolled_back, anchor)


def register(registry: Registry, candidate: Candidate, run: Run, model_uri: str) -> Promotion:
    """Add the version, move the alias if it passed, and log the decision on the run."""
    return _logged(registry.enter(candidate, model_uri), run)


def register_threshold(
    registry: Registry, decision: Decision, source: Source, origin: str, run: Run, model_uri: str
) -> Promotion:
    """Do the same for the model at `origin` with a new threshold, held to its training's limits."""
    model, rival = decision.model, None
    with suppress(AbsentModelError):
        if (champion := registry.champion()) and is_new_cut(model, registry.model(champion)):
            rival = champion
    named = origin.removeprefix(f"models:/{registry.name}/")
    parent = rival or (int(named) if named.isdecimal() else None)
    limits = VersionLimits() if parent is None else registry.limits_of(parent)
    if any(cut.role == "chosen" and not cut.recall for cut in decision.cuts):
        verdict = Verdict(False, "It catches nothing.")
    else:
        verdict = judge_threshold(model, limits, decision.dataset, source)
    what = f"It is the network of {origin}, at the threshold {model.info.recipe['threshold']}."
    verdict = replace(verdict, reason=f"{what} {verdict.reason}")
    return _logged(registry.add_cut(model_uri, verdict, rival, limits), run)


def _logged(promotion: Promotion, run: Run) -> Promotion:
    figures = {
        "gate/" + "/".join(keys_for(name.split("/", 1)).values()): value
        for name, value in promotion.figures.items()
    }
    tags = {
        "gate.model": f"models:/{promotion.name}/{promotion.version}",
        "gate.decision": promotion.decision,
        "gate.reason": promotion.reason,
    }
    try:
        run.log(Record(metrics=figures, tags=tags))
    except TrackingError as fault:
        raise TrackingError(f"{fault} The gate had decided already: {promotion}") from None
    return promotion
