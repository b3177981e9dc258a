"""rbfflow decide"""

from pathlib import Path

from rbfflow.cli.flags import Json, flags_of
from rbfflow.cli.terminal import out, plain, print_json, print_note
from rbfflow.data.errors import collected_notes
from rbfflow.data.files import check_writable
from rbfflow.jobs.decide_keys import DecideJob


def run_decision(job: DecideJob, *, json: Json = False) -> None:
    from rbfflow.cuts import decision
    from rbfflow.tracking.finding import find_model

    decision.check_rules(job.threshold, job.cost)
    if job.output is not None:
        check_writable(Path(job.output))
    model, uri = find_model(job.model)
    source = job if job.data else None
    with collected_notes() as notes:
        result = decision.decide(model, source, threshold=job.threshold, cost=job.cost)
    for message in notes:
        print_note(message)
    if job.output is not None:
        result.model.save(job.output)
    entry = None
    if job.registered_name is not None:
        from rbfflow.tracking.deciding import register_decision

        entry = register_decision(result, job, uri, notes)

    if json:
        print_json(result.to_json() | {"notes": notes, "registered": entry and entry.model_dump()})
        return
    lines = str(result).split("\n")
    if job.output is not None:
        lines.append(f"Wrote the model at the chosen cut to {job.output}")
    elif job.threshold and entry is None:
        lines.append("Nothing was written. To keep the chosen cut, add -o FILE or --register NAME.")
    for line in [*lines, *([str(entry)] if entry else [])]:
        out.print(plain(line, "bold" * line.endswith("← chosen")), soft_wrap=True)


decide = flags_of(DecideJob, "model", "data", without=DecideJob.unused)(run_decision)
