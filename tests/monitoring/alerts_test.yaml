rule_files: [../../deploy/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one router of two sees a stale chain, an idle chain and a blip stay quiet
    interval: 1m
    input_series:
      - { series: 'swapgate_chain_stale{chain="base",instance="r1"}', values: 0 0 1x8 }
      - { series: 'swapgate_chain_stale{chain="base",instance="r2"}', values: 0x10 }
      - { series: 'swapgate_mirror_stale{chain="base",instance="d"}', values: 0 0 1x8 }
      - { series: 'swapgate_chain_stale{chain="bnb",instance="d"}', values: 0x10 }
      - { series: 'swapgate_mirror_stale{chain="bnb",instance="d"}', values: 0 0 0 0 1 0x5 }
      - { series: 'swapgate_chain_stale{chain="polygon",instance="d"}', values: 0x10 }
      - { series: 'swapgate_mirror_stale{chain="polygon",instance="d"}', values: 0x5 1x4 }
    alert_rule_test:
      - { eval_time: 2m, alertname: SwapgateChainStale }
      - eval_time: 4m
        alertname: SwapgateChainStale
        exp_alerts:
          - &base
            exp_labels: { severity: critical, chain: base }
            exp_annotations: { summary: "base is in use, and its node gives no fresh state. Run `swapgate doctor`." }
      - eval_time: 8m
        alertname: SwapgateChainStale
        exp_alerts:
          - *base
          - exp_labels: { severity: critical, chain: polygon }
            exp_annotations: { summary: "polygon is in use, and its node gives no fresh state. Run `swapgate doctor`." }

  - name: a stuck operation stays one alert while it moves to another router
    interval: 1m
    input_series:
      - { series: 'swapgate_operations_stuck{chain="base",instance="r1"}', values: 0 1 1 stale }
      - { series: 'swapgate_operations_stuck{chain="base",instance="r2"}', values: 0 0 0 0 1 0x5 }
    alert_rule_test:
      - { eval_time: 0m, alertname: SwapgateOperationStuck }
      - eval_time: 3m
        alertname: SwapgateOperationStuck
        exp_alerts: &stuck
          - exp_labels: { severity: critical, chain: base }
            exp_annotations: { summary: "An operation on base is still unconfirmed. See `swapgate ops`." }
      - { eval_time: 4m, alertname: SwapgateOperationStuck, exp_alerts: *stuck }
      - { eval_time: 8m, alertname: SwapgateOperationStuck }

  - name: refusals add up over routers, and end
    interval: 1m
    input_series:
      - series: 'swapgate_operations_total{chain="base",outcome="REFUSED",code="SAFETY_PAUSED",instance="r1"}'
        values: 0x10 3x20
      - series: 'swapgate_operations_total{chain="base",outcome="REFUSED",code="SAFETY_PAUSED",instance="r2"}'
        values: 0x12 3x18
      - { series: 'swapgate_operations_total{chain="base",outcome="SUCCESS",instance="r1"}', values: 0+9x30 }
      - { series: 'swapgate_calls_total{service="router",code="OK"}', values: 0+900x30 }
      - { series: 'swapgate_calls_total{service="router",code="OVERLOADED"}', values: 0x12 60x18 }
    alert_rule_test:
      - { eval_time: 12m, alertname: SwapgateRefusals }
      - { eval_time: 12m, alertname: SwapgateCallsRefused }
      - eval_time: 14m
        alertname: SwapgateRefusals
        exp_alerts:
          - exp_labels: { severity: warning, chain: base, code: SAFETY_PAUSED }
            exp_annotations: { summary: Trades on base keep being refused with SAFETY_PAUSED. }
      - eval_time: 14m
        alertname: SwapgateCallsRefused
        exp_alerts:
          - exp_labels: { severity: warning, service: router, code: OVERLOADED }
            exp_annotations: { summary: The router keeps refusing calls with OVERLOADED. }
      - { eval_time: 28m, alertname: SwapgateRefusals }

  - name: two signers' budget counts once, and a limit of 0 never alerts
    interval: 1m
    input_series:
      - { series: 'swapgate_budget_used{wallet="main",budget="day_usd",instance="s1"}', values: 79x4 80x5 }
      - { series: 'swapgate_budget_used{wallet="main",budget="day_usd",instance="s2"}', values: 79x4 80x5 }
      - { series: 'swapgate_budget_limit{wallet="main",budget="day_usd",instance="s1"}', values: 100x10 }
      - { series: 'swapgate_budget_limit{wallet="main",budget="day_usd",instance="s2"}', values: 100x10 }
      - { series: 'swapgate_budget_used{wallet="main",budget="day_unpriced_usd",instance="s1"}', values: 5x10 }
      - { series: 'swapgate_budget_limit{wallet="main",budget="day_unpriced_usd",instance="s1"}', values: 0x10 }
    alert_rule_test:
      - { eval_time: 4m, alertname: SwapgateBudgetNearlySpent }
      - eval_time: 7m
        alertname: SwapgateBudgetNearlySpent
        exp_alerts:
          - exp_labels: { severity: warning, wallet: main, budget: day_usd }
            exp_annotations: { summary: main has used 80% of day_usd. }

  - name: a pause is one alert, and a signer's own trouble names it
    interval: 1m
    input_series:
      - { series: 'swapgate_signer_paused{job="a",instance="s1"}', values: 1x10 }
      - { series: 'swapgate_signer_paused{job="a",instance="s2"}', values: 1x10 }
      - { series: 'swapgate_signer_has_policy{job="a",instance="s1"}', values: 1x10 }
      - { series: 'swapgate_signer_has_policy{job="a",instance="s2"}', values: 0x10 }
      - { series: 'swapgate_state_readable{job="a",instance="s3"}', values: 1 stale }
      - { series: 'up{job="a",instance="s3"}', values: 1 0x10 }
      - { series: 'up{job="other",instance="web"}', values: 0x10 }
    alert_rule_test:
      - eval_time: 9m
        alertname: SwapgateSignerPaused
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "The signer is paused until `swapgate resume`." }
      - eval_time: 9m
        alertname: SwapgateSignerUnfit
        exp_alerts:
          - exp_labels: { severity: critical, job: a, instance: s2 }
            exp_annotations: { summary: "s2 cannot read its ledger, or has no policy in force. See its log." }
      - eval_time: 9m
        alertname: SwapgateDown
        exp_alerts:
          - exp_labels: { severity: critical, job: a, instance: s3 }
            exp_annotations: { summary: s3 does not answer scrapes. }
