"""What the gate finds of a model, and what becomes of it in the registry."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

AWAITING = "Awaiting approval."


class Rollback(BaseModel):
    """The result of moving the champion's alias by hand.

    Attributes:
        name: The registered model.
        champion: The version that has the alias now.
        replaced: The version that had it.
    """

    name: str
    champion: int
    replaced: int | None

    @property
    def goes_back(self) -> bool:
        return self.replaced is not None and self.replaced > self.champion

    def __str__(self) -> str:
        news = f"Version {self.champion} of {self.name} is the champion"
        if not self.goes_back:
            return f"{news}."
        return (
            f"{news} again. The gate holds back the recipe of version {self.replaced} until it is "
            "clearly better on new rows. Restart whatever serves the model."
        )


class Approval(BaseModel):
    """The result of promoting a version by hand.

    Attributes:
        name: The registered model.
        champion: The version that has the alias now.
        replaced: The version that had it.
        approved_by: The user who promoted it.
        approved_at: When.
    """

    name: str
    champion: int
    replaced: int | None
    approved_by: str
    approved_at: str

    def __str__(self) -> str:
        return (
            f"Version {self.champion} of {self.name} is the new champion, approved by "
            f"{self.approved_by} at {self.approved_at}. Restart whatever serves the model."
        )


class Promotion(BaseModel):
    """What became of a model in the registry.

    Attributes:
        name: The registered model.
        version: Its version. If the decision is `unchanged`, the earlier one that it repeats.
        decision: What the gate decided.
        reason: The decision, and then why it was taken.
        champion: The version that has the alias now.
        figures: What the decision rests on.
    """

    name: str
    version: int
    decision: Literal["promoted", "challenger", "rejected", "unchanged"]
    reason: str
    champion: int | None
    figures: dict[str, float | None]

    def __str__(self) -> str:
        if self.decision == "promoted":
            return f"{self.reason} Version {self.version} of {self.name} is the new champion."
        if self.decision == "challenger":
            news = f"Version {self.version} of {self.name} waits for rbfflow promote"
            if self.champion is None:
                return f"{self.reason} {news}."
        elif self.decision == "rejected":
            news = f"Version {self.version} of {self.name} is not promoted"
        else:
            news = f"No new version of {self.name}"
        stays = f"version {self.champion} stays champion" if self.champion else "it has no champion"
        return f"{self.reason} {news}; {stays}."


@dataclass(frozen=True)
class Verdict:
    """Whether the challenger may become the champion.

    Attributes:
        reason: Why, in whole sentences.
        figures: What it rests on.
        anchor: The version that later challengers must also stay within the tolerance of. None
            if that is this model, as when it is the first or clearly the best so far.
        needs_approval: Whether a person must still promote it, if it passed.
    """

    passed: bool
    reason: str
    figures: dict[str, float | None] = field(default_factory=dict)
    anchor: int | None = None
    needs_approval: bool = False

    @property
    def decision(self) -> Literal["promoted", "challenger", "rejected"]:
        if not self.passed:
            return "rejected"
        return "challenger" if self.needs_approval else "promoted"

    def __str__(self) -> str:
        opening = AWAITING if self.decision == "challenger" else f"{self.decision.capitalize()}."
        return f"{opening} {self.reason}"
