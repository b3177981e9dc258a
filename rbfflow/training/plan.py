"""A recipe resolved to components."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rbfflow.data.errors import InputError, unknown
from rbfflow.plugin import catalogue
from rbfflow.plugin.components import Component, parse_spec
from rbfflow.plugin.hookspecs import Designer, Resampler, Solver, Threshold
from rbfflow.training.encoders import ENCODERS
from rbfflow.training.recipe import Recipe
from rbfflow.training.training_set import TrainingSet

T = TypeVar("T")

# The kinds that may be given as objects.
_PROTOCOLS: dict[str, Any] = {
    "resampler": Resampler,
    "designer": Designer,
    "solver": Solver,
    "threshold": Threshold,
}


@dataclass(frozen=True, eq=False)
class Choice(Generic[T]):
    """A component with a value for each of its options, and the instance made with them."""

    component: Component
    options: Mapping[str, object]
    instance: T

    @property
    def name(self) -> str:
        return self.component.name

    @property
    def spec(self) -> str:
        """The shortest text that makes this choice: the name, and options off their default."""
        defaults = self.component.options
        changed = [
            f"{name}={json.dumps(value, default=str) if isinstance(value, dict | list) else value}"
            for name, value in self.options.items()
            if repr(value) != repr(defaults[name].default)
        ]
        return f"{self.name}:{','.join(changed)}" if changed else self.name

    def __str__(self) -> str:
        return str(self.component)


@dataclass(frozen=True, eq=False)
class Plan:
    """A recipe with its components made and its defaults resolved.

    Attributes:
        calibrates: Whether anyone reads the probabilities. If not, and no threshold is tuned, a
            fit need not pay for inner folds.
    """

    encoding: str
    resampler: Choice[Resampler]
    designer: Choice[Designer]
    solver: Choice[Solver]
    threshold: Choice[Threshold]
    calibrates: bool = True

    @classmethod
    def of(
        cls,
        encoding: str | None,
        resampler: str | Resampler | None,
        designer: str | Designer,
        solver: str | Solver,
        threshold: str | Threshold | None,
    ) -> "Plan":
        """Make the components, each given by name or as an object, and resolve the defaults."""
        designing, solving = choose("designer", designer), choose("solver", solver)
        encoding = encoding or str(getattr(designing.instance, "encoding", "minmax"))
        if encoding not in ENCODERS:
            raise unknown("encoding", encoding, ENCODERS)
        if threshold is None or threshold == "":
            threshold = getattr(solving.instance, "threshold", "none")
        if is_per_row(threshold):
            raise InputError(
                "Costs from a column are given to a trained model. Train without this threshold, "
                f"then run: rbfflow decide MODEL DATA --threshold {threshold} -o FILE"
            )
        rule = choose("threshold", threshold)
        resampling = choose("resampler", "none" if resampler is None else resampler)
        return cls(encoding, resampling, designing, solving, rule)

    @classmethod
    def from_recipe(cls, recipe: Recipe) -> "Plan":
        return cls.of(
            recipe.encoding, recipe.resampler, recipe.designer, recipe.solver, recipe.threshold
        )

    @property
    def choices(self) -> tuple[Choice[Any], ...]:
        return self.resampler, self.designer, self.solver, self.threshold

    @property
    def specs(self) -> dict[str, str]:
        """The recipe as it was resolved."""
        return {"encoding": self.encoding} | {c.component.kind: c.spec for c in self.choices}

    @property
    def title(self) -> str:
        """The recipe in short, to name a run by."""
        network = f"{self.designer.spec} + {self.solver.spec}"
        return f"{self.resampler.spec} + {network}" if self.resamples else network

    @property
    def resamples(self) -> bool:
        return self.resampler.name != "none"

    @property
    def needs_held_out(self) -> bool:
        """Whether a fit needs held-out scores, for its probabilities or for its threshold."""
        return self.calibrates or self.threshold.name != "none"

    def check_positive(self, training_set: TrainingSet) -> None:
        """Refuse a threshold that favors the positive class, if it is unclear which that is."""
        if training_set.doubt and not getattr(self.threshold.instance, "symmetric", False):
            raise InputError(
                f"{training_set.doubt} The threshold {self.threshold.spec} is about one class, so "
                "name it with --positive, or with `positive` in Python."
            )


def is_per_row(threshold: object) -> bool:
    """Return whether a threshold is `cost:column=…,review=…`, which no offsets can express."""
    name, options = parse_spec(threshold) if isinstance(threshold, str) else ("", {})
    return name == "cost" and bool(options.keys() & {"column", "review"})


def choose(kind: str, wanted: object) -> Choice[Any]:
    """Make the component that a text names, or check the options of one that is already made."""
    if isinstance(wanted, str):
        name, given = parse_spec(wanted)
        component = catalogue.installed().find(kind, name)
        return Choice(component, component.resolve(given), component.create(given))
    if (
        isinstance(wanted, type)
        or kind not in _PROTOCOLS
        or not isinstance(wanted, _PROTOCOLS[kind])
    ):
        raise InputError(
            f"{wanted!r} is not a {kind}. Give a {kind}'s name, or an instance of one."
        )
    component = _component_of(kind, type(wanted))
    options = {name: getattr(wanted, name) for name in component.options if hasattr(wanted, name)}
    for name, value in options.items():
        component.convert(name, value)
    return Choice(component, options, wanted)


def _component_of(kind: str, maker: type) -> Component:
    """Return the catalogue's entry for this class, or a new one under a name that none has."""
    known = catalogue.installed().of_kind(kind)
    name = maker.__name__
    if name in known:
        name = f"{maker.__module__}.{name}"
    own = Component(kind, name, maker, maker.__module__.split(".")[0])
    return next((entry for entry in known.values() if entry.factory is maker), own)
