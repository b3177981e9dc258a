"""Which column plays which part."""

from dataclasses import dataclass
from typing import Self

from rbfflow.data.errors import InputError
from rbfflow.sources.columns import find, match
from rbfflow.sources.source import Source


@dataclass(frozen=True)
class Roles:
    """A source's column options, as the table spells the names."""

    target: str
    drop: list[str]
    ids: list[str]
    nominal: list[str]
    numeric: list[str]
    group: str | None
    time: str | None

    @classmethod
    def of(cls, source: Source, columns: list[str], default_target: str | None) -> Self:
        def each(names: list[str]) -> list[str]:
            return list(dict.fromkeys(find(name, columns) for name in names))

        drop, ids = each(source.drop), each(source.id)
        nominal, numeric = each(source.nominal), each(source.numeric)
        group, time = (
            None if name is None else find(name, columns) for name in (source.group, source.time)
        )
        # These are never trained on anyway, and folds and predictions need them.
        drop = [name for name in drop if name not in (*ids, group, time)]
        taken = {"drop": drop, "id": ids, "numeric": numeric}
        taken |= {role: [name] for role, name in (("group", group), ("time", time)) if name}
        free = [name for name in columns if not any(name in names for names in taken.values())]
        if source.target is not None:
            target = find(source.target, columns)
        elif default_target is not None:
            if not (found := match([default_target], columns)):
                raise InputError(
                    f"The table lacks the target column {default_target!r}. "
                    "If it has another name here, give that with --target."
                )
            target = found[default_target]
        elif free:
            target = free[-1]
        else:
            raise InputError("No column is left to be the target. Name it with --target.")
        for role, names in taken.items():
            if target in names:
                raise InputError(f"{target!r} is the target, so it cannot be given to --{role}.")
        for name in set(nominal) & set(numeric):
            raise InputError(f"{name!r} cannot be both --nominal and --numeric.")
        return cls(target, drop, ids, nominal, numeric, group, time)

    @property
    def beside_features(self) -> list[str]:
        """The columns that are kept but not trained on."""
        return list(dict.fromkeys(filter(None, [*self.ids, self.group, self.time])))
