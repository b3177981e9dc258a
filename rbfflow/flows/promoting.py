"""The tasks that judge a recipe against the champion, and register its model."""

from rbfflow.analysis.cross_validation import CrossValidation
from rbfflow.analysis.gate import Verdict, fingerprint, judge, judge_first, terms
from rbfflow.analysis.scores import CVScores
from rbfflow.data.errors import InputError
from rbfflow.flows.linking import publish
from rbfflow.jobs.gate import Gate
from rbfflow.jobs.results import Promotion
from rbfflow.model.model import Model
from rbfflow.tracking import record
from rbfflow.tracking.models import fetch_model
from rbfflow.tracking.registry import Candidate, Registry
from rbfflow.tracking.run import Run


def challenge(
    registry: Registry, gate: Gate, cv: CrossValidation, cv_scores: CVScores, model: Model
) -> Candidate:
    rival = registry.champion()
    if rival is None:
        verdict = judge_first(gate, cv_scores)
    else:
        try:
            champion, _ = fetch_model(registry.store, f"models:/{registry.name}/{rival}")
        except InputError as fault:
            verdict = Verdict(False, f"The champion cannot be loaded: {fault}")
        else:
            verdict = judge(gate, cv, champion)
    return Candidate(fingerprint(cv), terms(gate, rival), rival, verdict)


def register(registry: Registry, candidate: Candidate, run: Run, model_uri: str) -> Promotion:
    promotion = registry.enter(candidate, model_uri)
    run.log(record.of_promotion(promotion))
    # Indented, it is a code block, in which the names of a user's classes stay text.
    publish("promotion", "    " + " ".join(str(promotion).split()))
    return promotion
