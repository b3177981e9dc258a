"""A registered model's versions, and its aliases `champion` and `challenger`."""

import json
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException
from pydantic import ValidationError

from rbfflow.data.errors import InputError, note
from rbfflow.model.model import Model
from rbfflow.promotion.keys import VersionLimits
from rbfflow.promotion.outcomes import AWAITING, Approval, Promotion, Rollback, Verdict
from rbfflow.tracking.faults import TrackingError, plain_faults, retried
from rbfflow.tracking.models import fetch_model, is_not_found
from rbfflow.tracking.run import current_user
from rbfflow.tracking.store import Store

_CHAMPION, _CHALLENGER = "champion", "challenger"
# A version's tags: the champion that it replaced, and when it was withdrawn.
_REPLACED, _ROLLED_BACK = "gate.replaced", "rolled_back"
# Its tag for the earlier champion from which losses are counted, if that is not itself.
_ANCHOR = "gate.anchor"
# Its tag for the limits that it was last judged by.
_LIMITS = "gate.limits"
_MAX_TEXT = 5_000
# The registered model's tag for the versions whose recipes the gate holds back.
_HELD = "rollback.held"
# Its tag for a promotion that is under way: the version, and the terms on which it passed.
_PROMOTING = "gate.promoting"
# Its tag that says that only a person may make a new champion.
_APPROVAL = "gate.approval"


@dataclass(frozen=True)
class Candidate:
    """A model that is to be registered, with what the gate found of it.

    Attributes:
        fingerprint: Of its data and recipe.
        terms: A digest of the gate and the rival.
        rival: The version that was champion when it was judged.
    """

    fingerprint: str
    terms: str
    rival: int | None
    verdict: Verdict
    limits: VersionLimits = field(default_factory=VersionLimits)


@dataclass(frozen=True)
class Registry:
    store: Store
    name: str

    @plain_faults()
    def champion(self) -> int | None:
        return _champion_of(self._registered())

    def model(self, version: int) -> Model:
        return fetch_model(self.store, f"models:/{self.name}/{version}")[0]

    @plain_faults()
    def anchor_of(self, version: int) -> int:
        """Return the version from which this champion's successors count their losses."""
        return int(self._tags(version).get(_ANCHOR, version))

    @plain_faults()
    def limits_of(self, version: int) -> VersionLimits | None:
        """Return the limits that a version was judged by, or None if they are not on record."""
        client = self.store.client
        found = client.get_model_version(self.name, str(version))
        if _LIMITS in found.tags:
            return VersionLimits.model_validate_json(found.tags[_LIMITS])
        # A version of 0.2.0 has only its run's keys, which may be gone or cut short.
        try:
            run = client.get_run(str(found.run_id))
            return VersionLimits.model_validate_json(run.data.tags["job"])
        except MlflowException as fault:
            if not is_not_found(fault):
                raise
            return None
        except (KeyError, ValidationError):
            return None

    @plain_faults()
    def held_back(self) -> list[int]:
        """Return the versions that were rolled back since a training last passed the gate."""
        if (registered := self._registered()) is None or _unfinished_terms(registered):
            return []
        held = map(int, registered.tags.get(_HELD, "").split())
        return sorted({*held} - {_champion_of(registered)})

    @plain_faults()
    def require_approval(self) -> None:
        """From now on, let a model that passes the gate become only the challenger."""
        if not self._needs_approval():
            self._create()
            self.store.client.set_registered_model_tag(self.name, _APPROVAL, "required")

    @plain_faults()
    def enter(self, candidate: Candidate, model_uri: str) -> Promotion:
        """Register a model whose artifacts are whole, and move the alias if it passed.

        Wherever this is cut short, the next run takes it up.
        """
        with self.store.registry_lock():
            champion = self._settle()
            twin = self._version_with(f"tags.fingerprint = '{candidate.fingerprint}'")
            if twin is not None and _is_settled(twin, candidate, champion):
                return self._unchanged(twin, champion)
            verdict = replace(candidate.verdict, needs_approval=self._needs_approval())
            if champion != candidate.rival:
                reason = "The champion changed during this training. The next run judges it anew."
                verdict = Verdict(False, reason)
            tags = {"fingerprint": candidate.fingerprint}
            version = int((twin or self._add_version(model_uri, tags)).version)
            limits = candidate.limits.model_dump_json()
            self.store.client.set_model_version_tag(self.name, str(version), _LIMITS, limits)
            self._describe(version, verdict)
            if verdict.decision == "promoted":
                self._promote_and_lift(version, champion, candidate.terms)
            else:
                if verdict.passed:
                    self._nominate(version)
                self._record_decision(version, verdict.decision, candidate.terms)
        return self._promotion(version, verdict, champion)

    @plain_faults()
    def add_cut(
        self, model_uri: str, verdict: Verdict, rival: int | None, limits: VersionLimits | None
    ) -> Promotion:
        """Register a model at a new threshold. If it passed, it replaces its network's champion.

        Args:
            rival: The champion, if the model has its network.
            limits: Those of its training, which bind its own later thresholds too.
        """
        client = self.store.client
        tags = {} if limits is None else {_LIMITS: limits.model_dump_json()}
        with self.store.registry_lock():
            version = int(self._add_version(model_uri, tags).version)
            champion, needs_approval = self._settle(), self._needs_approval()
            if rival is None or champion != rival:
                way = f"rollback with --to {version}"
                if needs_approval:
                    way = f"promote with version {version} and --overrule"
                reason = (
                    "It is no new threshold of the champion's network, so the two have not been "
                    f"compared. To promote it all the same, run rbfflow {way}."
                )
                verdict = Verdict(False, f"{reason} {verdict.reason}")
            verdict = replace(verdict, needs_approval=needs_approval)
            self._describe(version, verdict)
            if verdict.decision == "promoted":
                self._promote(version, rival)
            elif verdict.passed:
                self._nominate(version)
            client.set_model_version_tag(self.name, str(version), "gate.decision", verdict.decision)
        return self._promotion(version, verdict, champion)

    @plain_faults()
    def approve(self, version: int | None, overrule: bool = False) -> Approval:
        """Make that version, or else the challenger, the champion. Record who did so, and when.

        With `overrule`, the version need not have passed the gate.
        """
        client, registered = self.store.client, self._existing()
        if version is None and _CHALLENGER not in registered.aliases:
            raise InputError(f"{self.name} has no challenger. {self._why_no_challenger()}")
        version = int(registered.aliases[_CHALLENGER]) if version is None else version
        self.model(version)
        with self.store.registry_lock():
            if (champion := self._settle()) == version:
                raise InputError(f"Version {version} of {self.name} is the champion already.")
            tags = self._tags(version)
            passed = tags.get("gate.decision") in ("challenger", "promoted")
            found = tags.get("gate.reason", "").removeprefix(f"{AWAITING} ")
            if not (passed or overrule):
                raise InputError(
                    f"Version {version} of {self.name} has not passed the gate. {found} To promote "
                    "it all the same, add --overrule."
                )
            user, now = current_user(), _now()
            how = "Approved" if passed else "Approved against the gate's verdict"
            self._describe(version, Verdict(True, f"{how} by {user} at {now}. {found}"))
            for key, value in {"approved_by": user, "approved_at": now}.items():
                client.set_model_version_tag(self.name, str(version), key, value)
            self._promote_and_lift(version, champion, tags.get("gate.terms", "approved"))
            client.delete_model_version_tag(self.name, str(version), _ROLLED_BACK)
        return Approval(
            name=self.name, champion=version, replaced=champion, approved_by=user, approved_at=now
        )

    @plain_faults()
    def roll_back(self, to: int | None) -> Rollback:
        """Give the alias to that version, or else to the champion before this one."""
        registered = self._existing()
        champion = _champion_of(registered)
        if to is None:
            to = self._predecessor(champion)
        elif _APPROVAL in registered.tags and self._tags(to).get("gate.decision") != "promoted":
            raise InputError(
                f"Version {to} of {self.name} was never the champion, and a new one needs "
                "approval. Give the version to rbfflow promote."
            )
        if to == champion:
            raise InputError(f"Version {to} of {self.name} is the champion already.")
        # The alias only ever points at a model that loads.
        self.model(to)
        with self.store.registry_lock():
            if self._settle() != champion:
                raise InputError("The champion has just changed. Look at it, and run this again.")
            rollback = Rollback(name=self.name, champion=to, replaced=champion)
            self._move(rollback)
        return rollback

    def _move(self, rollback: Rollback) -> None:
        """Move the alias by hand. Holds are added before it moves and lifted after, so that no
        fault in between leaves a version unguarded."""
        client, now = self.store.client, _now()
        left, to, held = rollback.replaced, rollback.champion, self.held_back()
        if rollback.goes_back:
            held.append(int(left or 0))
            client.set_registered_model_tag(self.name, _HELD, " ".join(map(str, held)))
            client.set_model_version_tag(self.name, str(left), _ROLLED_BACK, now)
        self._promote(to, None if rollback.goes_back else left)
        client.delete_model_version_tag(self.name, str(to), _ROLLED_BACK)
        still_held = " ".join(str(version) for version in held if version > to)
        tags = {"rollback.from": left or "", "rollback.to": to, "rollback.time": now}
        for key, value in {_HELD: still_held, **tags}.items():
            client.set_registered_model_tag(self.name, key, str(value))

    def _predecessor(self, champion: int | None) -> int:
        """Return the version that it replaced or else the last one promoted before it."""
        replaced = self._tags(champion).get(_REPLACED) if champion else None
        if replaced and (tags := self._tags(int(replaced))) and _ROLLED_BACK not in tags:
            return int(replaced)
        for version in range((champion or 0) - 1, 0, -1):
            tags = self._tags(version)
            if tags.get("gate.decision") == "promoted" and _ROLLED_BACK not in tags:
                return version
        raise InputError(f"{self.name} has no earlier champion. Name a version with --to.")

    def _describe(self, version: int, verdict: Verdict) -> None:
        """Write the verdict where MLflow's pages show it. No alias has moved yet."""
        client, reason = self.store.client, str(verdict)[:_MAX_TEXT]
        client.update_model_version(self.name, str(version), reason)
        client.set_model_version_tag(self.name, str(version), "gate.reason", reason)
        if verdict.passed and verdict.anchor is not None:
            client.set_model_version_tag(self.name, str(version), _ANCHOR, verdict.anchor)

    def _promote(self, version: int, champion: int | None) -> None:
        if champion is not None:
            self.store.client.set_model_version_tag(self.name, str(version), _REPLACED, champion)
        self.store.client.set_registered_model_alias(self.name, _CHAMPION, str(version))

    def _nominate(self, version: int) -> None:
        self.store.client.set_registered_model_alias(self.name, _CHALLENGER, str(version))

    def _promote_and_lift(self, version: int, champion: int | None, terms: str) -> None:
        """Move the alias and lift the hold, as one step.

        MLflow has no transactions, so the intent is written first. From the moment that the alias
        moves, `held_back` counts the hold as lifted, and any later writer finishes the record.
        """
        self.store.client.set_registered_model_tag(self.name, _PROMOTING, f"{version} {terms}")
        self._promote(version, champion)
        try:
            self._settle()
        except TrackingError as fault:
            note(f"The promotion stands, and the next run finishes its record. {fault}")

    @plain_faults()
    def _settle(self) -> int | None:
        """Finish the record of a promotion whose alias has moved. Return the champion."""
        client, registered = self.store.client, self._registered()
        champion = _champion_of(registered)
        if registered is not None and _PROMOTING in registered.tags:
            if champion and (terms := _unfinished_terms(registered)):
                self._record_decision(champion, "promoted", terms)
                if int(registered.aliases.get(_CHALLENGER, 0)) == champion:
                    client.delete_registered_model_alias(self.name, _CHALLENGER)
                if _HELD in registered.tags:
                    client.delete_registered_model_tag(self.name, _HELD)
            client.delete_registered_model_tag(self.name, _PROMOTING)
        return champion

    def _record_decision(self, version: int, decision: str, terms: str) -> None:
        # The terms come last, since a version that has them is not judged again.
        for key, value in (("gate.decision", decision), ("gate.terms", terms)):
            self.store.client.set_model_version_tag(self.name, str(version), key, value)

    def _needs_approval(self) -> bool:
        return (registered := self._registered()) is not None and _APPROVAL in registered.tags

    def _why_no_challenger(self) -> str:
        versions = (int(version.version) for version in self._existing().latest_versions or ())
        latest = max(versions, default=None)
        if latest and (tags := self._tags(latest)).get("gate.decision") == "rejected":
            return (
                f"Version {latest} was rejected: {tags['gate.reason'].removeprefix('Rejected. ')}"
            )
        if self._needs_approval():
            return "The next model that passes the gate will be one."
        return "Train with --approval first."

    def _create(self) -> None:
        try:
            self.store.client.create_registered_model(self.name)
        except MlflowException as fault:
            if fault.error_code != "RESOURCE_ALREADY_EXISTS":
                raise

    def _existing(self) -> RegisteredModel:
        if (registered := self._registered()) is None:
            raise InputError(
                f"No model is registered as {self.name!r}. Run in the folder that it was trained "
                "in, or set MLFLOW_TRACKING_URI."
            )
        return registered

    def _registered(self) -> RegisteredModel | None:
        try:
            return self.store.client.get_registered_model(self.name)
        except MlflowException as fault:
            if not is_not_found(fault):
                raise
            return None

    def _tags(self, version: int) -> dict[str, str]:
        """Return a version's tags, or none if it has been deleted."""
        try:
            return dict(self.store.client.get_model_version(self.name, str(version)).tags)
        except MlflowException as fault:
            if not is_not_found(fault):
                raise
            return {}

    def _version_with(self, query: str) -> ModelVersion | None:
        """Find a version of this model. The query could not escape every model name."""
        found = self.store.client.search_model_versions(query)
        return next((version for version in found if version.name == self.name), None)

    def _promotion(self, version: int, verdict: Verdict, champion: int | None) -> Promotion:
        """Return what became of a judged version. `champion` had the alias before."""
        return Promotion(
            name=self.name,
            version=version,
            decision=verdict.decision,
            reason=str(verdict),
            champion=version if verdict.decision == "promoted" else champion,
            figures=verdict.figures,
        )

    def _unchanged(self, twin: ModelVersion, champion: int | None) -> Promotion:
        reason = f"Unchanged. The data and the recipe are those of version {twin.version}."
        if twin.tags.get("gate.decision") == "rejected" and int(twin.version) != champion:
            reason += f" It was rejected: {(twin.description or '').removeprefix('Rejected. ')}"
        if twin.tags.get("gate.decision") == "challenger":
            reason += " It awaits approval."
        if _ROLLED_BACK in twin.tags and int(twin.version) != champion:
            reason += " It was rolled back."
        return Promotion(
            name=self.name,
            version=int(twin.version),
            decision="unchanged",
            reason=reason,
            champion=champion,
            figures={},
        )

    def _add_version(self, model_uri: str, tags: dict[str, str]) -> ModelVersion:
        client = self.store.client
        self._create()
        logged = client.get_logged_model(model_uri.removeprefix("models:/"))
        # Given a models:/ source, MLflow would look it up in the default store and not in this.
        source, run_id = logged.artifact_location, logged.source_run_id

        @retried
        def create_once() -> ModelVersion:
            # An earlier try may have succeeded, with only its reply lost.
            return self._version_with(f"run_id = '{run_id}'") or client.create_model_version(
                self.name, source, run_id, tags=tags, model_id=logged.model_id
            )

        version = create_once()
        # Without this tag, MLflow's page of the logged model calls it "Not registered".
        versions = json.dumps([{"name": self.name, "version": version.version}])
        client.set_logged_model_tags(logged.model_id, {"mlflow.modelVersions": versions})
        return version


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _champion_of(registered: RegisteredModel | None) -> int | None:
    aliases = registered.aliases if registered else {}
    return int(aliases[_CHAMPION]) if _CHAMPION in aliases else None


def _unfinished_terms(registered: RegisteredModel) -> str | None:
    """Return the terms of the champion's promotion, if its record was never finished."""
    version, _, terms = registered.tags.get(_PROMOTING, "").partition(" ")
    return terms if version == str(_champion_of(registered)) else None


def _is_settled(twin: ModelVersion, candidate: Candidate, champion: int | None) -> bool:
    """Return whether an equal, earlier version needs no new decision.

    One that was champion once is left alone, since a person may have rolled it back.
    """
    if int(twin.version) == champion or twin.tags.get("gate.terms") == candidate.terms:
        return champion is not None or twin.tags.get("gate.decision") != "promoted"
    was_champion = twin.tags.get("gate.decision") == "promoted" or _ROLLED_BACK in twin.tags
    return champion is not None and was_champion
