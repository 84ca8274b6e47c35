# A Prometheus rule file. The chart wraps it in a PrometheusRule.
groups:
  - name: taintwise
    rules:
      - alert: TaintwiseAbsent
        expr: absent(taintwise_ready)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No taintwise is being scraped, so the cluster may not be scaling.
      - alert: TaintwiseNotReady
        expr: taintwise_ready == 0 and taintwise_snapshot_stale == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: taintwise has not finished starting. Its log says what it waits for.
      - alert: TaintwiseSnapshotStale
        expr: taintwise_snapshot_stale == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: taintwise cannot read the cluster, and refuses orders and deletions. /readyz says why.
      - alert: TaintwiseAutoscalerSilent
        expr: max without (instance, pod) (taintwise_autoscaler_calling) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No replica's autoscaler calls taintwise. Look at the autoscaler's log and its lease.
      - alert: TaintwiseViewUnwatched
        expr: taintwise_view_watchers{kind="Node"} == 0 and ignoring (kind) taintwise_autoscaler_calling == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The autoscaler bypasses the cluster view, and misjudges tainted devices. Check its --kubeconfig.
      - alert: TaintwiseFault
        expr: taintwise_faults{area=~"cluster|backend|state|controller"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "taintwise has a lasting fault in the area {{ $labels.area }}. /readyz lists it."
      - alert: TaintwiseReloadRefused
        expr: taintwise_faults{area=~"configuration|certificate"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "taintwise keeps its old {{ $labels.area }}, and may not survive a restart. /readyz says why."
      - alert: TaintwiseCertificateExpiring
        expr: taintwise_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate of the {{ $labels.listener }} listener expires within a week."
      - alert: TaintwiseStateUnreadable
        expr: taintwise_state_unreadable > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A group's stored state cannot be read, so its learned template is not in use.
      - alert: TaintwiseSpendingBrake
        expr: taintwise_brake_engaged == 1
        labels: {severity: critical}
        annotations:
          summary: "New nodes of group {{ $labels.group }} never become usable, so its orders are refused."
      - alert: TaintwiseDeletionsRefused
        expr: increase(taintwise_calls_total{method="NodeGroupDeleteNodes", code="FAILED_PRECONDITION"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: taintwise refused to delete a machine. Its log names the machine and the reason.
      - alert: TaintwiseCallsFailing
        expr: rate(taintwise_calls_total{code=~"UNAVAILABLE|UNKNOWN"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Calls of {{ $labels.method }} keep failing with {{ $labels.code }}."
      - alert: TaintwiseDevicesTainted
        expr: taintwise_group_sick_devices / sum without (state) (taintwise_group_devices) > 0.25
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the {{ $labels.driver }} devices of group {{ $labels.group }} are sick."
      - alert: TaintwiseTaintedDeviceInUse
        expr: count without (pool, device, key, effect, rule) (taintwise_device_taint{sick="true", in_use="true"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A pod on node {{ $labels.node }} holds a tainted device. `taintwise devices --tainted` names it."
      - alert: TaintwiseRepairBreakerOpen
        expr: taintwise_repair_breaker_open == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Too many nodes of group {{ $labels.group }} are sick, so none is repaired."
      - alert: TaintwiseRepairBlocked
        expr: taintwise_repair_nodes{state="blocked"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A sick node of group {{ $labels.group }} cannot be repaired. `taintwise repairs` says why."
      - alert: TaintwiseOutOfStock
        # The mark expires so that a new order can be tried, which must not reset the alert.
        expr: avg_over_time(taintwise_group_status{status="out_of_stock"}[30m]) > 0.5
        labels: {severity: warning}
        annotations:
          summary: "The cloud cannot supply group {{ $labels.group }}. `taintwise groups` has its answer."
