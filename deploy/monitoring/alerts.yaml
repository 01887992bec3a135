# Routers' counts add up, since one router drives each operation. Signers on one ledger repeat each
# other, so theirs take the highest. `namespace` keeps deployments apart, where the scraper sets it.
groups:
  - name: swapgate
    rules:
      - alert: SwapgateChainStale
        expr: >-
          max by (namespace, chain) (swapgate_chain_stale) == 1
          or max by (namespace, chain) (swapgate_mirror_stale) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.chain }} is in use, and its node gives no fresh state. Run `swapgate doctor`."

      - alert: SwapgateOperationStuck
        # Over two minutes, so that it holds while another router takes the operation over.
        expr: max by (namespace, chain) (max_over_time(swapgate_operations_stuck[2m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "An operation on {{ $labels.chain }} is still unconfirmed. See `swapgate ops`."

      - alert: SwapgateRefusals
        expr: sum by (namespace, chain, code) (increase(swapgate_operations_total{outcome="REFUSED"}[10m])) >= 5
        labels: { severity: warning }
        annotations:
          summary: "Trades on {{ $labels.chain }} keep being refused with {{ $labels.code }}."

      - alert: SwapgateCallsRefused
        expr: >-
          sum by (namespace, service, code)
          (increase(swapgate_calls_total{code=~"OVERLOADED|UNAUTHENTICATED|PERMISSION_DENIED"}[10m])) >= 50
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.service }} keeps refusing calls with {{ $labels.code }}."

      - alert: SwapgateBudgetNearlySpent
        expr: >-
          max by (namespace, wallet, budget, chain, token, unit)
          (swapgate_budget_used / (swapgate_budget_limit > 0)) >= 0.8
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.wallet }} has used {{ $value | humanizePercentage }} of {{ $labels.budget }}."

      - alert: SwapgateSignerPaused
        expr: max by (namespace) (swapgate_signer_paused) == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The signer is paused until `swapgate resume`."

      - alert: SwapgateSignerUnfit
        expr: swapgate_signer_has_policy == 0 or swapgate_state_readable == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read its ledger, or has no policy in force. See its log."

      - alert: SwapgateDown
        # Whatever the job is called, a target is Swapgate's if it has given this metric.
        expr: up == 0 and on (job, instance) last_over_time(swapgate_state_readable[7d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
