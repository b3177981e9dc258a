"""A registered model's versions, and its alias `champion`."""

from contextlib import suppress
from dataclasses import dataclass

from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from rbfflow.analysis.gate import Verdict
from rbfflow.jobs.results import Promotion
from rbfflow.tracking.faults import plain_faults
from rbfflow.tracking.models import is_not_found
from rbfflow.tracking.store import Store

_CHAMPION = "champion"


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


@dataclass(frozen=True)
class Registry:
    store: Store
    name: str

    @plain_faults()
    def champion(self) -> int | None:
        try:
            aliases = self.store.client.get_registered_model(self.name).aliases
        except MlflowException as fault:
            if not is_not_found(fault):
                raise
            return None
        return int(aliases[_CHAMPION]) if _CHAMPION in aliases else None

    @plain_faults()
    def enter(self, candidate: Candidate, model_uri: str) -> Promotion:
        """Register a model whose artifacts are whole, and move the alias if it passed.

        Wherever this is cut short, the next run of the same job takes it up.
        """
        client = self.store.client
        with self.store.lock():
            champion, twin = self.champion(), self._twin(candidate.fingerprint)
            if twin is not None and _is_settled(twin, candidate, champion):
                return self._unchanged(twin, champion)
            verdict = candidate.verdict
            if champion != candidate.rival:
                reason = "The champion changed during this training. The next run judges it anew."
                verdict = Verdict(False, reason)
            tags = {"fingerprint": candidate.fingerprint}
            version = int((twin or self._add_version(model_uri, tags)).version)
            client.update_model_version(self.name, str(version), verdict.reason[:5_000])
            if verdict.passed:
                client.set_registered_model_alias(self.name, _CHAMPION, str(version))
            decision = "promoted" if verdict.passed else "rejected"
            for key, value in (("gate.decision", decision), ("gate.terms", candidate.terms)):
                client.set_model_version_tag(self.name, str(version), key, value)
        return Promotion(
            name=self.name,
            version=version,
            decision=decision,
            reason=verdict.reason,
            champion=version if verdict.passed else champion,
            figures=verdict.figures,
        )

    @plain_faults()
    def add(self, model_uri: str, description: str) -> int:
        """Register a model that the gate has not judged. No alias moves."""
        with self.store.lock():
            version = str(self._add_version(model_uri, {}).version)
            self.store.client.update_model_version(self.name, version, description[:5_000])
        return int(version)

    def _twin(self, fingerprint: str) -> ModelVersion | None:
        """The name stays out of the query, which has no way to escape every character."""
        found = self.store.client.search_model_versions(f"tags.fingerprint = '{fingerprint}'")
        return next((version for version in found if version.name == self.name), None)

    def _unchanged(self, twin: ModelVersion, champion: int | None) -> Promotion:
        reason = f"The data and the recipe are those of version {twin.version}."
        if twin.tags.get("gate.decision") == "rejected" and int(twin.version) != champion:
            reason += f" It was rejected: {twin.description}"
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
        with suppress(MlflowException):
            # Mostly it exists. Any other fault shows in the next call too.
            client.create_registered_model(self.name)
        logged = client.get_logged_model(model_uri.removeprefix("models:/"))
        # Given a models:/ source, MLflow would look it up in the default store and not in this.
        return client.create_model_version(
            self.name,
            logged.artifact_location,
            logged.source_run_id,
            tags=tags,
            model_id=logged.model_id,
        )


def _is_settled(twin: ModelVersion, candidate: Candidate, champion: int | None) -> bool:
    """A version that was champion once is left alone, since a person may have rolled it back."""
    if int(twin.version) == champion or twin.tags.get("gate.terms") == candidate.terms:
        return champion is not None or twin.tags.get("gate.decision") == "rejected"
    return champion is not None and twin.tags.get("gate.decision") == "promoted"
