"""A feature builder: it defines columns, and rbfflow builds them from each row's past."""

from dataclasses import dataclass

from rbfflow.plugin import BuiltFeature, Log, Past


@dataclass
class Burst:
    """The share of an entity's recent rows that came within a short time before this one.

    Args:
        short: That short time, such as 1h, or a number if times are numbers.
        long: The time that counts as recent.
    """

    short: str = "1d"
    long: str = "30d"

    def define(self, log: Log) -> list[BuiltFeature]:
        short, long = (log.clock.parse(text) for text in (self.short, self.long))
        return [
            BuiltFeature(
                name=f"{entity} burst",
                formula="few / greatest(many, 1)",
                inputs={
                    "few": Past("count", by=(entity,), window=short),
                    "many": Past("count", by=(entity,), window=long),
                },
                phrase=f"{{%}} of this {entity}'s recent rows came in {log.clock.length(short)}",
            )
            for entity in log.entities
        ]
