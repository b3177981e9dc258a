from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import pytest

from rbfflow import InputError
from rbfflow.builtin.designers import KMeans
from rbfflow.plugin import catalogue
from rbfflow.plugin.components import Component, parse_spec


@dataclass
class Layered:
    """Options of the kinds that no built-in has."""

    sizes: list[int] = field(default_factory=lambda: [5, 10])
    mode: Literal["Fast", "Slow"] = "Fast"
    first: KMeans = field(default_factory=KMeans)
    label: str = ""


LAYERED = Component("designer", "layered", Layered)


def test_the_options_that_are_logged_are_those_of_the_instance():
    assert LAYERED.resolve({}) == vars(Layered())


def test_text_is_read_as_each_options_type():
    _, given = parse_spec('layered:sizes=[1,2],label=7,first={"units":3}')
    assert LAYERED.create(given) == Layered(sizes=[1, 2], label="7", first=KMeans(units=3))


def test_an_option_without_a_type_is_read_as_json_if_it_can_be():
    untyped = Component("solver", "untyped", lambda a, b, c: (a, b, c))
    assert untyped.create({"a": "7", "b": "None", "c": "seven"}) == (7, None, "seven")


def test_a_refusal_spells_the_choices_as_they_must_be_typed():
    with pytest.raises(InputError, match="mode=fast: input should be 'Fast' or 'Slow'"):
        LAYERED.create({"mode": "fast"})


def test_a_class_is_thread_safe_only_if_it_says_so_itself():
    class Derived(KMeans):
        pass

    assert Component("designer", "few", partial(KMeans, units=3)).thread_safe
    assert not LAYERED.thread_safe
    assert not Component("designer", "derived", Derived).thread_safe


def test_every_built_in_that_a_fold_uses_is_thread_safe():
    before = ("loader", "feature")
    used = [c for c in catalogue.installed() if c.package == "rbfflow" and c.kind not in before]
    assert {component.thread_safe for component in used} == {True}
