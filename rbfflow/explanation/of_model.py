"""Explain a model as a whole: its features, their effects, its prototypes and imitating rules."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.data.errors import note
from rbfflow.explanation import phrases
from rbfflow.explanation.decoding import predictive_words
from rbfflow.explanation.effects import Effect, effects_of
from rbfflow.explanation.prototypes import Prototype, Prototypes
from rbfflow.explanation.relevance import relevance_method
from rbfflow.explanation.rules import Agreement, Rule, draw_rules
from rbfflow.model.model import Model

_FEATURES_PRINTED = 12
_WORDS_NAMED = 8
_BAR_WIDTH = 30
_POINTS_PRINTED = 7
# Below this, the rules get a class wrong too often to stand in for the network.
_FAIR_AGREEMENT = 0.8


@dataclass(frozen=True, eq=False, repr=False)
class ModelExplanation:
    """What a model has learned.

    Attributes:
        relevance: Each feature's share of the model's relevance, the largest first.
        prototypes: The units that matter most to each class, from the rarest class up.
        rules: Rules that imitate the network, in the order that they are read. Empty for an old
            model that kept no rows.
        agreement: How well the rules match the network. None for such a model.
        relevance_method: How the relevance was measured, and on which rows.
        words: For each text feature, the words that predict each class most strongly.
        effects: How the positive class's probability moves with each leading feature.
        constraints: 1 for each feature that it can only rise with, and −1 if it can only fall.
    """

    relevance: pd.Series
    prototypes: list[Prototype]
    rules: list[Rule]
    agreement: Agreement | None
    relevance_method: str
    words: dict[str, dict[str, list[str]]]
    effects: list[Effect]
    constraints: dict[str, int]

    def to_json(self) -> dict[str, Any]:
        """Return what `rbfflow explain MODEL --json` prints. Labels and dates are text.

        Keys:
            features: Each feature's `name` and `relevance`, the largest first.
        """
        return {
            "features": [{"name": n, "relevance": share} for n, share in self.relevance.items()],
            "relevance_method": self.relevance_method,
            "words": self.words,
            "constraints": self.constraints,
            "effects": [asdict(effect) for effect in self.effects],
            "prototypes": [asdict(prototype) for prototype in self.prototypes],
            "rules": [asdict(rule) | {"text": _format_rule(rule)} for rule in self.rules],
            "agreement": asdict(self.agreement) if self.agreement else None,
        }

    def __repr__(self) -> str:
        return "\n".join(report_lines(self))


def explain_model(model: Model) -> ModelExplanation:
    prototypes = Prototypes.of(model)
    relevance, leading = prototypes.relevance, [*map(prototypes.describe, prototypes.leading())]
    method, words = relevance_method(model), predictive_words(model, _WORDS_NAMED)
    constraints = dict(model.constraints)
    if (kept := model.info.rows) is None:
        note(
            "This model has neither training rows nor a summary of them, so it has no rules or "
            "effects, and its prototypes are chosen among its centers. Train it again for those."
        )
        return ModelExplanation(relevance, leading, [], None, method, words, [], constraints)
    rules, agreement = draw_rules(model, kept, prototypes.units, relevance)
    curves = effects_of(model, prototypes.reference, relevance)
    return ModelExplanation(
        relevance, leading, rules, agreement, method, words, curves, constraints
    )


def report_lines(explanation: ModelExplanation) -> Iterator[str]:
    """Yield the lines of the printed report."""
    yield f"Features, by {explanation.relevance_method}"
    yield from _bars(explanation.relevance)
    for name, by_class in explanation.words.items():
        yield from ("", f"Predictive words in {name}")
        yield from (f"  For {k}: {', '.join(words) or '(none)'}" for k, words in by_class.items())
    if explanation.constraints:
        promise = phrases.format_constraints(explanation.constraints)
        yield from ("", f"For every row, the positive class's probability {promise}.")
    if explanation.effects:
        label = explanation.effects[0].label
        yield from ("", f"Effects: the mean probability of {label}, if every row had this value")
        for effect in explanation.effects:
            yield from _effect_lines(effect)
    yield from ("", "Prototypes: the units that matter most")
    for label in dict.fromkeys(prototype.label for prototype in explanation.prototypes):
        yield f"  For {label}"
        for prototype in (p for p in explanation.prototypes if p.label == label):
            yield f"    unit {prototype.unit:<4} {phrases.format_prototype(prototype)}"
    if explanation.agreement is not None:
        yield from ("", "Rules: the first that holds decides")
        for number, rule in enumerate(explanation.rules, start=1):
            yield f"  {number:>2}. {_format_rule(rule)}"
            yield f"      {_format_figures(rule)}"
        yield ""
        yield from _agreement_lines(explanation.agreement)


def _bars(relevance: pd.Series) -> Iterator[str]:
    shown, rest = relevance[:_FEATURES_PRINTED], relevance[_FEATURES_PRINTED:]
    width = max(len(name) for name in shown.index)
    for name, share in shown.items():
        bar = "█" * round(_BAR_WIDTH * share / (relevance.max() or 1))
        yield f"  {name:<{width}} {share:>6.1%} {bar}".rstrip()
    if len(rest):
        yield f"  and {len(rest):,} more, with {rest.sum():.1%} in all"


def _effect_lines(effect: Effect) -> Iterator[str]:
    """Yield a few points of a curve. Each number has the share of the rows that are nearest it."""
    places, shares = np.arange(len(effect.values)), np.array(effect.shares)
    if isinstance(effect.values[0], str):
        shown = places[:_POINTS_PRINTED]
    else:
        shown = places[:: -(-(len(places) - 1) // (_POINTS_PRINTED - 1))]
        shares[shown] = np.bincount(abs(places - shown[:, None]).argmin(axis=0), shares)
    table = {
        "value": [phrases.format_value(effect.values[place]) for place in shown],
        "probability": [f"{effect.probabilities[place]:.1%}" for place in shown],
        "rows": [f"{shares[place]:.0%}" for place in shown],
    }
    widths = [2 + max(6, len(value)) for value in table["value"]]
    yield f"  {effect.feature}"
    for title, cells in table.items():
        yield f"    {title:<11}{''.join(map(str.rjust, cells, widths))}"


def _format_rule(rule: Rule) -> str:
    if not rule.conditions:
        return f"OTHERWISE {rule.label}"
    return f"IF {' AND '.join(map(phrases.format_condition, rule.conditions))} THEN {rule.label}"


def _format_figures(rule: Rule) -> str:
    source = "" if rule.unit is None else f", from unit {rule.unit}"
    return (
        f"coverage {rule.coverage:.1%}, precision {phrases.format_share(rule.precision)}, "
        f"agreement {phrases.format_share(rule.agreement)} ({rule.rows:,} rows{source})"
    )


def _agreement_lines(agreement: Agreement) -> Iterator[str]:
    yield (
        f"The rules agree with the network on {agreement.overall:.1%} of rows, "
        f"measured on {agreement.rows:,} that they were not tuned on."
    )
    if agreement.stand_ins:
        yield "They are stand-ins drawn from the model's summary, so precision is an estimate."
    shares = ", ".join(f"{label} {share:.1%}" for label, share in agreement.by_class.items())
    yield f"By the network's label: {shares}."
    if min(agreement.by_class.values()) < _FAIR_AGREEMENT:
        yield "Read them as a sketch of the network, not as the reason for any one decision."
