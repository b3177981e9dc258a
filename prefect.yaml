# Deploys the jobs in flows/ to a work pool. See docs/reference/gate.md.
#
#   prefect work-pool create rbfflow --type process
#   prefect deploy --all
#   prefect worker start --pool rbfflow
#
# The build step reads a job's file, so deploy again after changing one.

name: rbfflow

# A worker starts in a temporary folder, where it would make a new MLflow store for each run.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ folder }}"

definitions:
  job: &job
    work_pool: { name: rbfflow }
    parameters: { job: "{{ job }}" }
    concurrency_limit: { limit: 1, collision_strategy: CANCEL_NEW }
    schedules: []
  scheduled_job: &scheduled_job
    <<: *job
    schedules: [{ cron: "{{ cron }}", timezone: "{{ timezone }}" }]

deployments:
  - <<: *scheduled_job
    name: train
    entrypoint: rbfflow.flows.train
    build: [rbfflow.flows.deploying.read_job: { path: flows/train.toml }]

  - <<: *scheduled_job
    name: evaluate
    entrypoint: rbfflow.flows.evaluate
    build: [rbfflow.flows.deploying.read_job: { path: flows/evaluate.toml }]

  - <<: *scheduled_job
    name: monitor
    entrypoint: rbfflow.flows.monitor
    build: [rbfflow.flows.deploying.read_job: { path: flows/monitor.toml }]

  - <<: *scheduled_job
    name: predict
    entrypoint: rbfflow.flows.predict
    build: [rbfflow.flows.deploying.read_job: { path: flows/predict.toml }]

  - <<: *scheduled_job
    name: queue-train
    entrypoint: rbfflow.flows.train
    build: [rbfflow.flows.deploying.read_job: { path: flows/queue-train.toml }]

  - <<: *scheduled_job
    name: queue
    entrypoint: rbfflow.flows.predict
    build: [rbfflow.flows.deploying.read_job: { path: flows/queue.toml }]

  - <<: *job
    name: study-small
    entrypoint: rbfflow.flows.study
    build: [rbfflow.flows.deploying.read_job: { path: flows/study-small.toml }]

  - <<: *job
    name: study-2014
    entrypoint: rbfflow.flows.study
    build: [rbfflow.flows.deploying.read_job: { path: flows/study-2014.toml }]

  - <<: *job
    name: experiment-2002
    entrypoint: rbfflow.flows.study
    build: [rbfflow.flows.deploying.read_job: { path: flows/experiment-2002.toml }]
