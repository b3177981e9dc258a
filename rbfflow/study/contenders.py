"""What a study compares: the recipes of its grid, its named recipes and its baselines."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product

from rbfflow.analysis import baselines
from rbfflow.data.errors import InputError
from rbfflow.jobs.study import NamedRecipe, StudyJob
from rbfflow.training.plan import Plan
from rbfflow.training.recipe import Recipe

FACTORS = ("designer", "solver", "resampler", "encoding", "threshold")


@dataclass(frozen=True, eq=False)
class Contender:
    """A recipe or, where there is none, the baseline of this name.

    Attributes:
        levels: The recipe's value for each factor, spelled one way however it was typed.
    """

    name: str
    recipe: Recipe | None = None
    levels: Mapping[str, str] = field(default_factory=dict)


def make_contenders(job: StudyJob) -> list[Contender]:
    for name in job.baselines:
        baselines.check_name(name)
    contenders = [*map(_contender, [*_grid(job), *job.recipes]), *map(Contender, job.baselines)]
    by_name: dict[str, Contender] = {}
    for contender in contenders:
        if by_name.setdefault(contender.name, contender).levels != contender.levels:
            raise InputError(
                f"Two different recipes are called {contender.name!r}. "
                "Give each entry of recipes a name of its own."
            )
    return list(by_name.values())


def _grid(job: StudyJob) -> list[NamedRecipe]:
    if not (job.designers or job.solvers or job.resamplers):
        if job.encoding or job.threshold != "none":
            raise InputError(
                "encoding and threshold apply to a grid, and this study has none. "
                "Add designers, or move them into each entry of recipes."
            )
        return [] if job.recipes else [NamedRecipe()]
    default = Recipe()
    return [
        NamedRecipe(
            designer=designer,
            solver=solver,
            resampler=resampler,
            encoding=job.encoding,
            threshold=job.threshold,
        )
        for designer, solver, resampler in product(
            job.designers or [default.designer],
            job.solvers or [default.solver],
            job.resamplers or [default.resampler],
        )
    ]


def _contender(recipe: NamedRecipe) -> Contender:
    plan = Plan.from_recipe(recipe)
    # The encoding stays as given, so that two designers that each take their own differ in one way.
    levels = plan.specs | {"encoding": recipe.encoding or "default"}
    return Contender(recipe.name or plan.title, recipe, levels)
