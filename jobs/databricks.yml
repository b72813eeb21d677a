# A Databricks bundle that runs `evalspark nightly` on serverless compute. See docs/guides/scheduling.md.
#   cd jobs && databricks bundle deploy --var alert_email=you@example.com
bundle:
  name: evalspark

# The config, and the wheel that `make dist` builds, lie outside this folder.
sync:
  paths: [., ../conf]

artifacts:
  evalspark:
    type: whl
    path: ..
    build: make dist
    # Serverless caches a wheel by its version, so each deployment gets a version of its own.
    dynamic_version: true

variables:
  alert_email:
    description: Who hears of a failed gate or a broken run.
  config:
    description: The job's config.
    default: ${workspace.file_path}/conf/nightly-databricks.yaml
  history_table:
    description: The history. A Delta table at a /Volumes path would not do, so it is a catalog table.
    default: main.ml.evaluations
  reports:
    description: The folder for reports and JSON verdicts.
    default: /Volumes/main/ml/reports

resources:
  jobs:
    nightly:
      name: evalspark nightly
      schedule:
        quartz_cron_expression: 0 0 4 * * ?
        timezone_id: UTC
        pause_status: UNPAUSED
      max_concurrent_runs: 1
      queue:
        enabled: true
      timeout_seconds: 14400
      email_notifications:
        on_failure:
          - ${var.alert_email}
      parameters:
        # Empty means the day before the run started, in the time zone of the config's window.
        - name: run_date
          default: ""
      tasks:
        - task_key: nightly
          environment_key: evalspark
          # A failed gate would fail again, so nothing is retried.
          max_retries: 0
          disable_auto_optimization: true
          python_wheel_task:
            package_name: evalspark
            entry_point: evalspark  # The console script, which is evalspark.main.
            parameters:
              - nightly
              - --config=${var.config}
              - --date={{job.parameters.run_date}}
              - --as-of={{job.start_time.iso_datetime}}
              - --history-table=${var.history_table}
              - --reports=${var.reports}
      environments:
        - environment_key: evalspark
          spec:
            environment_version: "3"
            # The wheel alone: the [spark] extra would replace the PySpark that serverless brings.
            dependencies:
              - ../dist/evalspark-*.whl

targets:
  # Development mode pauses the schedule.
  dev:
    mode: development
    default: true
  prod:
    mode: production
    workspace:
      root_path: /Workspace/Users/${workspace.current_user.userName}/.bundle/${bundle.name}/${bundle.target}
