rule_files: [../../helm/gavel/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a skill that is asked for and has no bidder, also once its goal has paused
    interval: 1m
    input_series:
      - {series: 'gavel_waiting_tasks{job="gavel", skill="code"}', values: 0 1 0+0x40}
      - {series: 'gavel_bidders{job="gavel", skill="code"}', values: 0+0x42}
      - {series: 'gavel_waiting_tasks{job="gavel", skill="busy"}', values: 9+0x42}
      - {series: 'gavel_bidders{job="gavel", skill="busy"}', values: 2+0x42}
      - {series: 'gavel_waiting_tasks{job="gavel", skill="retired"}', values: 0+0x42}
      - {series: 'gavel_bidders{job="gavel", skill="retired"}', values: 0+0x42}
    alert_rule_test:
      - {alertname: GavelSkillHasNoBidder, eval_time: 2m}
      - alertname: GavelSkillHasNoBidder
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: gavel, skill: code, severity: warning}
            exp_annotations:
              summary: No agent bids for the skill code.
              description: >-
                Tasks have asked for it. See `gavel agents` and the log of gavel serve, bring its
                specialist back, and resume the goals that have paused.
      - {alertname: GavelSkillHasNoBidder, eval_time: 40m}

  - name: a specialist that cannot start
    interval: 1m
    input_series:
      - {series: 'gavel_specialist_absent{job="gavel", specialist="ledger"}', values: 1+0x5}
      - {series: 'gavel_specialist_absent{job="gavel", specialist="clerk"}', values: 1 0+0x4}
    alert_rule_test:
      - alertname: GavelSpecialistCannotStart
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: gavel, specialist: ledger, severity: warning}
            exp_annotations:
              summary: The specialist ledger cannot start.
              description: The log of gavel serve says why. Goals that need it pause.

  - name: stalled goals, but not for a moment
    interval: 1m
    input_series:
      - {series: 'gavel_stalled_goals{job="gavel"}', values: 1 1 0 2+0x10}
    alert_rule_test:
      - {alertname: GavelGoalsStalled, eval_time: 7m}
      - alertname: GavelGoalsStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: gavel, severity: warning}
            exp_annotations:
              summary: "Running goals with no progress for 15 minutes: 2."
              description: Find them with `gavel status`, and see what they wait for with `gavel trace`.

  - name: spend adds up over models, and not over servers that report the same cluster
    interval: 1m
    input_series:
      - {series: 'gavel_spend_usd_total{job="gavel", instance="a", model="x"}', values: 0+0.1x70}
      - {series: 'gavel_spend_usd_total{job="gavel", instance="b", model="x"}', values: 0+0.1x70}
      - {series: 'gavel_spend_usd_total{job="gavel", instance="a", model="y"}', values: 0+0x30 0+0.1x39}
    alert_rule_test:
      - {alertname: GavelSpendRateHigh, eval_time: 30m}
      - alertname: GavelSpendRateHigh
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: gavel, severity: warning}
            exp_annotations:
              summary: Gavel is spending $12.00 an hour.
              description: The dashboard shows on what. Caps are set under [limits].

  - name: the leader goes, and then the target
    interval: 1m
    input_series:
      - {series: 'gavel_coordinators{job="gavel", role="leader"}', values: 1 0 1+0x8 0+0x9 stale}
      - {series: 'gavel_coordinators{job="gavel", role="standby"}', values: 0+0x20 stale}
    alert_rule_test:
      - {alertname: GavelHasNoCoordinator, eval_time: 10m}
      - {alertname: GavelDown, eval_time: 20m}
      - alertname: GavelHasNoCoordinator
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: gavel, severity: critical}
            exp_annotations:
              summary: No coordinator leads, so no goal moves.
              description: Check that Ray has workers with room, and that NATS has a majority.
      - alertname: GavelDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: gavel, severity: critical}
            exp_annotations:
              summary: Gavel's metrics cannot be scraped, so its other alerts are blind.
              description: Check that gavel serve runs, and that Prometheus may reach its metrics port.

  - name: the daily limit comes near, and a reload is refused
    interval: 1m
    input_series:
      - {series: 'gavel_day_cap_used_ratio{job="gavel"}', values: 0.5 0.9 0.95 0+0x30}
      - {series: 'gavel_refused_reloads_total{job="gavel"}', values: 0 0 1+0x30}
    alert_rule_test:
      - {alertname: GavelDailyLimitNear, eval_time: 1m}
      - alertname: GavelDailyLimitNear
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: gavel, severity: warning}
            exp_annotations:
              summary: Gavel has spent 95% of its daily limit.
              description: At the limit, every user's goals pause. It is set under [limits].
      - {alertname: GavelReloadRefused, eval_time: 1m}
      - alertname: GavelReloadRefused
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: gavel, severity: warning}
            exp_annotations:
              summary: A change to the config or a plugin did not load.
              description: The log of gavel serve says why. Mend it before serve next restarts.
      - {alertname: GavelReloadRefused, eval_time: 20m}

  - name: a tool that keeps failing, but not one that fails half of the time or is seldom called
    interval: 1m
    input_series:
      - {series: 'gavel_tool_calls_total{job="gavel", specialist="s", tool="down", outcome="unknown"}', values: 0+2x30}
      - {series: 'gavel_tool_calls_total{job="gavel", specialist="s", tool="down", outcome="ok"}', values: 7+0x30}
      - {series: 'gavel_tool_calls_total{job="gavel", specialist="s", tool="mixed", outcome="failed"}', values: 0+9x30}
      - {series: 'gavel_tool_calls_total{job="gavel", specialist="s", tool="mixed", outcome="ok"}', values: 0+9x30}
      - {series: 'gavel_tool_calls_total{job="gavel", specialist="s", tool="rare", outcome="failed"}', values: 0+0.2x30}
    alert_rule_test:
      - {alertname: GavelToolFailing, eval_time: 6m}
      - alertname: GavelToolFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: gavel, specialist: s, tool: down, severity: warning}
            exp_annotations:
              summary: Nearly every call of s's tool down fails.
              description: See its errors with `gavel trace`, and check the service behind it.
