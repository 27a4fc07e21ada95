groups:
  - name: gavel
    rules:
      - alert: GavelSkillHasNoBidder
        # A goal soon pauses for want of a bidder, and its tasks then no longer count as waiting.
        expr: >-
          max by (job, skill) (max_over_time(gavel_waiting_tasks{job="gavel"}[30m])) > 0
          and max by (job, skill) (gavel_bidders{job="gavel"}) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: No agent bids for the skill {{ $labels.skill }}.
          description: >-
            Tasks have asked for it. See `gavel agents` and the log of gavel serve, bring its
            specialist back, and resume the goals that have paused.
      - alert: GavelSpecialistCannotStart
        expr: max by (job, specialist) (gavel_specialist_absent{job="gavel"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The specialist {{ $labels.specialist }} cannot start.
          description: The log of gavel serve says why. Goals that need it pause.
      - alert: GavelGoalsStalled
        expr: max by (job) (gavel_stalled_goals{job="gavel"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Running goals with no progress for 15 minutes: {{ $value }}."
          description: Find them with `gavel status`, and see what they wait for with `gavel trace`.
      - alert: GavelSpendRateHigh
        expr: max by (job) (sum by (job, instance) (rate(gavel_spend_usd_total{job="gavel"}[15m]))) * 3600 > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Gavel is spending ${{ $value | printf "%.2f" }} an hour.
          description: The dashboard shows on what. Caps are set under [limits].
      - alert: GavelHasNoCoordinator
        expr: max by (job) (gavel_coordinators{job="gavel", role="leader"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No coordinator leads, so no goal moves.
          description: Check that Ray has workers with room, and that NATS has a majority.
      - alert: GavelDown
        expr: absent(gavel_coordinators{job="gavel"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Gavel's metrics cannot be scraped, so its other alerts are blind.
          description: Check that gavel serve runs, and that Prometheus may reach its metrics port.
      - alert: GavelDailyLimitNear
        expr: max by (job) (gavel_day_cap_used_ratio{job="gavel"}) > 0.9
        labels: {severity: warning}
        annotations:
          summary: Gavel has spent {{ $value | humanizePercentage }} of its daily limit.
          description: At the limit, every user's goals pause. It is set under [limits].
      - alert: GavelToolFailing
        # Models make many a bad call, so this is for a tool that hardly ever works.
        expr: >-
          sum by (job, specialist, tool) (increase(gavel_tool_calls_total{job="gavel", outcome!="ok"}[15m])) >= 10
          and sum by (job, specialist, tool) (increase(gavel_tool_calls_total{job="gavel", outcome!="ok"}[15m]))
          / sum by (job, specialist, tool) (increase(gavel_tool_calls_total{job="gavel"}[15m])) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nearly every call of {{ $labels.specialist }}'s tool {{ $labels.tool }} fails.
          description: See its errors with `gavel trace`, and check the service behind it.
      - alert: GavelReloadRefused
        expr: max by (job) (increase(gavel_refused_reloads_total{job="gavel"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A change to the config or a plugin did not load.
          description: The log of gavel serve says why. Mend it before serve next restarts.
