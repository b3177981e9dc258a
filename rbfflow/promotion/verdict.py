"""What the gate found."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Verdict:
    """Whether the challenger may become the champion.

    Attributes:
        reason: Why, in whole sentences.
        figures: What it rests on.
    """

    passed: bool
    reason: str
    figures: dict[str, float | None] = field(default_factory=dict)
