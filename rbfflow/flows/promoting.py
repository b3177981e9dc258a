"""The tasks that judge a recipe against the champion, and register its model."""

from prefect.artifacts import create_markdown_artifact

from rbfflow.core.errors import InputError
from rbfflow.evaluation.assessment import Assessment
from rbfflow.evaluation.trial import Trial
from rbfflow.jobs.gate import Gate
from rbfflow.jobs.results import Promotion
from rbfflow.promotion.fingerprint import fingerprint, terms
from rbfflow.promotion.judging import judge, judge_first
from rbfflow.promotion.verdict import Verdict
from rbfflow.tracking import record
from rbfflow.tracking.models import fetch_model
from rbfflow.tracking.registry import Candidate, Registry
from rbfflow.tracking.run import Run


def challenge(registry: Registry, gate: Gate, trial: Trial, assessment: Assessment) -> Candidate:
    rival = registry.champion()
    if rival is None:
        verdict = judge_first(gate, assessment)
    else:
        try:
            champion, _ = fetch_model(registry.store, f"models:/{registry.name}/{rival}")
        except InputError as fault:
            verdict = Verdict(False, f"The champion cannot be loaded: {fault}")
        else:
            verdict = judge(gate, trial, champion)
    return Candidate(fingerprint(trial), terms(gate, rival), rival, verdict)


def register(registry: Registry, candidate: Candidate, run: Run, model_uri: str) -> Promotion:
    promotion = registry.enter(candidate, model_uri)
    run.log(record.of_promotion(promotion))
    # Indented, it is a code block, in which the names of a user's classes stay text.
    create_markdown_artifact("    " + " ".join(str(promotion).split()), key="promotion")
    return promotion
