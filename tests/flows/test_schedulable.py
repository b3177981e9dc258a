import re
from pathlib import Path

import pytest

from rbfflow.data.errors import InputError
from rbfflow.flows.deploying import read_scheduled_jobs

TRAIN = '[train]\ndata = "a.csv"\n'
HOURLY = "[schedule]\ninterval = 3600\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRAIN, r"has no \[schedule\]"),
        (TRAIN + "[schedule]", "exactly one of cron and interval"),
        (TRAIN + HOURLY + 'cron = "0 3 * * *"', "exactly one of cron and interval"),
        (TRAIN + HOURLY + 'timezone = "Madrid"', "schedule.timezone: It should name a time zone"),
        (TRAIN + HOURLY + 'timzone = "UTC"', "Did you mean 'timezone'"),
        (TRAIN + "[schedule]\ninterval = 0", "schedule.interval"),
        (TRAIN + 'regster = "a"\n' + HOURLY, "Did you mean 'register'"),
        (TRAIN + 'register = "a/b"\n' + HOURLY, "train.register: It should be a name"),
        (TRAIN + "floor.recall = 0.8\n" + HOURLY, "Give register too"),
        (TRAIN + 'register = "a"\nfloor.recal = 0.8\n' + HOURLY, "Did you mean 'recall'"),
        (TRAIN + 'register = "m"\ncompare = "auc"\n' + HOURLY, "Did you mean 'roc_auc'"),
        (TRAIN + 'designer = "kmens"\n' + HOURLY, "Did you mean 'kmeans'"),
        ('[evaluate]\nmodel = "m"\ndata = "a.csv"\nceiling.shift = 1\n' + HOURLY, "Unknown figure"),
        ('[monitor]\nmodel = "m"\ndata = "a.csv"\nceiling.drift = 0\n' + HOURLY, "mean 'drifted'"),
        ('[predict]\nmodel = "m"\ndata = "a.csv"\n' + HOURLY, "needs an output file"),
    ],
)
def test_a_job_that_could_never_run_is_refused_at_once(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_scheduled_jobs([tmp_path / "job.toml"])


def test_the_documented_jobs_can_be_scheduled(tmp_path):
    page = (Path(__file__).parents[2] / "docs/guides/scheduling.md").read_text()
    paths = []
    for number, text in enumerate(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)):
        paths.append(tmp_path / f"{number}.toml")
        paths[-1].write_text(text if "[schedule]" in text else text + HOURLY)
    assert [file.job.kind for _, file in read_scheduled_jobs(paths)] == [
        "train",
        "predict",
        "train",
    ]
