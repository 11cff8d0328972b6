groups:
- name: plimsoll
  rules:
  - alert: PlimsollHasNoLeader
    expr: absent(plimsoll_leader == 1)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: Nothing is scaled, and pods that Plimsoll has sized are waiting.
      description: Run `plimsoll doctor`.
  - alert: PlimsollSchedulerStalled
    expr: max(plimsoll_scheduler_stalled) == 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The scheduler is not placing pods through Plimsoll, so new pods run as written.
      description: Run `plimsoll doctor`. `plimsoll restore` frees the pods that wait.
  - alert: PlimsollSchedulerSkewed
    expr: max(abs(plimsoll_scheduler_skew_minor_versions)) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Plimsoll's kube-scheduler and the cluster have different minor versions.
      description: Run `helm upgrade`, with scheduler.image.tag empty or at the cluster's version.
  - alert: PlimsollPaused
    expr: max(plimsoll_paused) == 1
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Plimsoll is paused, so no ScalingTarget follows its load.
      description: Run `plimsoll resume`.
  - alert: PlimsollUsageStale
    expr: count(plimsoll_node_usage_fresh == 0) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} node(s) give no usage data, and are packed by baselines only."
      description: Run `plimsoll doctor`.
  - alert: PlimsollNodeOverBudget
    expr: max by (node) (plimsoll_node_overload_observed_ratio) > max by (node) (plimsoll_node_overload_budget_ratio)
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.node }} was overloaded for more of the last day than its budget allows."
      description: Restart some of its pods, so that they are placed again.
  - alert: PlimsollPodsWaiting
    expr: max(plimsoll_waiting_pods) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} pod(s) fit on no node within their risk budgets."
      description: Add a node, or raise the class's overloadRisk.
  - alert: PlimsollAutoscalerAddedLater
    expr: max(plimsoll_autoscaled_pods) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} pod(s) with changed requests have come under an HPA on CPU utilisation, or a VPA."
      description: Convert the HPA with `plimsoll import hpa --keep`, or restart those pods.
  - alert: PlimsollNodeHot
    expr: max by (node) (plimsoll_node_hot) == 1
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.node }} stays overloaded, so its bursting pods are held back."
      description: Restart some of its pods, or set evictWhenHot in their class.
  - alert: PlimsollTargetsTroubled
    expr: max by (condition) (plimsoll_troubled_scaling_targets{condition=~"Ready|DataFresh"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.condition }} is false for {{ $value }} ScalingTarget(s)."
      description: Run `kubectl describe scalingtargets --all-namespaces`.
  - alert: PlimsollTenantTroubled
    expr: max by (tenant, condition) (plimsoll_tenant_troubled) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.condition }} is false for the tenant {{ $labels.tenant }}."
      description: Run `kubectl describe tenant {{ $labels.tenant }}`.
  - alert: PlimsollTenantFull
    expr: max by (tenant) (plimsoll_tenant_waiting_pods) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} pod(s) wait because the tenant {{ $labels.tenant }} cannot cover them."
      description: Raise what the tenant has bought, or remove some of its pods.
  - alert: PlimsollCheckpointsFailing
    expr: sum(increase(plimsoll_checkpoints_total{outcome="Failed"}[20m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: What Plimsoll learns is not being saved.
      description: The leader's log has the cause, such as a quota on ConfigMaps.
