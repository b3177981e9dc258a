"""The explanation of a model as a whole."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from rbfflow.data.errors import note
from rbfflow.explanation import phrases
from rbfflow.explanation.decoding import telling_words
from rbfflow.explanation.prototypes import Prototype, Prototypes
from rbfflow.explanation.relevance import relevance_method
from rbfflow.explanation.rules import Agreement, Rule, draw_rules
from rbfflow.model.model import Model

_FEATURES_PRINTED = 12
_WORDS_NAMED = 8
_BAR = 30
# Below this, the rules get a class wrong too often to stand in for the network.
_FAIR_AGREEMENT = 0.8


@dataclass(frozen=True, eq=False, repr=False)
class ModelExplanation:
    """What a model has learned.

    Attributes:
        relevance: Each feature's share, the largest first.
        prototypes: The units that matter most to each class, from the rarest class up.
        rules: In the order that they are read. Empty for a model that kept no rows.
        agreement: Of the rules with the network. None for a model that kept no rows.
        relevance_method: How the relevance was measured, and on which rows.
        words: For each text feature, the words that speak most for each class.
    """

    relevance: pd.Series
    prototypes: list[Prototype]
    rules: list[Rule]
    agreement: Agreement | None
    relevance_method: str
    words: dict[str, dict[str, list[str]]]

    def to_json(self) -> dict[str, Any]:
        """The explanation as JSON values."""
        return {
            "features": [{"name": n, "relevance": share} for n, share in self.relevance.items()],
            "relevance_method": self.relevance_method,
            "words": self.words,
            "prototypes": [asdict(prototype) for prototype in self.prototypes],
            "rules": [asdict(rule) | {"text": _sentence(rule)} for rule in self.rules],
            "agreement": asdict(self.agreement) if self.agreement else None,
        }

    def __repr__(self) -> str:
        return "\n".join(report_lines(self))


def explain_model(model: Model) -> ModelExplanation:
    prototypes = Prototypes.of(model)
    relevance, leading = prototypes.relevance, [*map(prototypes.describe, prototypes.leading())]
    method, words = relevance_method(model), telling_words(model, _WORDS_NAMED)
    if (kept := model.info.kept) is None:
        note(
            "This model kept no training rows, so it has no rules, and its prototypes are chosen "
            "among its centers. Train with keep_rows above 0 for a full explanation."
        )
        return ModelExplanation(relevance, leading, [], None, method, words)
    rules, agreement = draw_rules(model, kept, prototypes.units, relevance)
    return ModelExplanation(relevance, leading, rules, agreement, method, words)


def report_lines(explanation: ModelExplanation) -> Iterator[str]:
    yield f"Features, by {explanation.relevance_method}"
    yield from _bars(explanation.relevance)
    for name, by_class in explanation.words.items():
        yield from ("", f"Telling words in {name}")
        yield from (f"  For {k}: {', '.join(words) or '(none)'}" for k, words in by_class.items())
    yield from ("", "Prototypes: the units that matter most")
    for label in dict.fromkeys(prototype.label for prototype in explanation.prototypes):
        yield f"  For {label}"
        for prototype in (p for p in explanation.prototypes if p.label == label):
            yield f"    unit {prototype.unit:<4} {phrases.of_prototype(prototype)}"
    if explanation.agreement is not None:
        yield from ("", "Rules: the first that holds decides")
        for number, rule in enumerate(explanation.rules, start=1):
            yield f"  {number:>2}. {_sentence(rule)}"
            yield f"      {_figures(rule)}"
        yield ""
        yield from _verdict(explanation.agreement)


def _bars(relevance: pd.Series) -> Iterator[str]:
    shown, rest = relevance[:_FEATURES_PRINTED], relevance[_FEATURES_PRINTED:]
    width = max(len(name) for name in shown.index)
    for name, share in shown.items():
        bar = "█" * round(_BAR * share / (relevance.max() or 1))
        yield f"  {name:<{width}} {share:>6.1%} {bar}".rstrip()
    if len(rest):
        yield f"  and {len(rest):,} more, with {rest.sum():.1%} in all"


def _sentence(rule: Rule) -> str:
    if not rule.conditions:
        return f"OTHERWISE {rule.label}"
    return f"IF {' AND '.join(map(phrases.of_condition, rule.conditions))} THEN {rule.label}"


def _figures(rule: Rule) -> str:
    source = "" if rule.unit is None else f", from unit {rule.unit}"
    return (
        f"coverage {rule.coverage:.1%}, precision {phrases.of_share(rule.precision)}, "
        f"agreement {phrases.of_share(rule.agreement)} ({rule.rows:,} rows{source})"
    )


def _verdict(agreement: Agreement) -> Iterator[str]:
    yield (
        f"The rules agree with the network on {agreement.overall:.1%} of rows, "
        f"measured on {agreement.rows:,} that they were not tuned on."
    )
    shares = ", ".join(f"{label} {share:.1%}" for label, share in agreement.by_class.items())
    yield f"By the network's label: {shares}."
    if min(agreement.by_class.values()) < _FAIR_AGREEMENT:
        yield "Read them as a sketch of the network, not as the reason for any one decision."
