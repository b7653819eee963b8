groups:
  - name: dibs
    rules:
      - alert: DibsHasNoLeader
        expr: (sum(dibs_leader) or vector(0)) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of dibs leads. Holds stay, but no owner is bound and nothing expires."
      - alert: DibsCannotUseTheCluster
        expr: min by (check) (dibs_check_passed{check!="webhook"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.check }} check fails. The operator's log says why."
      - alert: DibsWebhookUnreachable
        expr: max(dibs_check_passed{check="webhook"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The API server cannot reach the webhook, so owners may run outside their reservations."
      - alert: DibsShortfall
        expr: sum by (resource) (dibs_shortfall_resources) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of {{ $labels.resource }} is reserved but not held."
      - alert: DibsReservationsNotReady
        expr: sum by (reason) (dibs_reservations_not_ready{reason!="Gathering"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} reservations are not Ready, with the reason {{ $labels.reason }}."
      - alert: DibsBookingNoLongerFits
        expr: max by (queue, namespace, kind, name) (dibs_capacity_lost) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} of {{ $labels.namespace }} was confirmed, and no longer fits. Its Confirmed condition says what is short."
      - alert: DibsBookingWaitsForPods
        expr: max by (queue, namespace, kind, name) (dibs_pods_in_the_way) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} of {{ $labels.namespace }} is tentative: {{ $value }} pods that dibs may not evict in time are in its way. `kubectl dibs why` names them."
      - alert: DibsSlowHandovers
        expr: histogram_quantile(0.99, sum by (le) (rate(dibs_handover_seconds_bucket[10m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slowest handovers take more than 5 s."
      - alert: DibsEventLoopLags
        expr: rate(dibs_event_loop_lag_seconds_sum[5m]) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} is blocked more than half of the time, so its webhook answers late. It may lack CPU."
      - alert: DibsApiErrors
        expr: sum(rate(dibs_api_errors_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than one API call a second fails."
