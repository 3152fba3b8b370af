# Every replica serves the gauges, so each alert takes their maximum.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ondelete
spec:
  groups:
    - name: ondelete
      rules:
        - alert: OnDeleteStaleRevision
          expr: max by (namespace, statefulset) (ondelete_statefulset_stale_revision) == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.statefulset }} is rolled out, but its currentRevision is behind."
            runbook: docs/runbooks.md#ondeletestalerevision
        - alert: OnDeletePodsOutdated
          expr: max by (namespace, statefulset) (ondelete_statefulset_outdated_pods) > 0
          for: 24h
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.statefulset }} has had outdated pods for a day ({{ $value }} now)."
            runbook: docs/runbooks.md#ondeletepodsoutdated
        - alert: OnDeletePolicyStalled
          expr: >-
            max by (namespace, policy, reason) (ondelete_policy_state{
            reason=~"ProgressDeadlineExceeded|ReplacementLoop|NotOnDelete|Conflict|InvalidSpec|ProcedureNotFound|Forbidden|HookFailed|PreflightFailed|CrdOutdated|ScaleDownIncomplete"}) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Policy {{ $labels.namespace }}/{{ $labels.policy }} is stalled: {{ $labels.reason }}."
            runbook: docs/runbooks.md#ondeletepolicystalled
        - alert: OnDeleteChecksFailing
          # A gate may well fail for some minutes while a new pod catches up.
          expr: max by (namespace, policy) (ondelete_policy_checks_passing) == 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "A role, gate or hook of policy {{ $labels.namespace }}/{{ $labels.policy }} does not work."
            runbook: docs/runbooks.md#ondeletechecksfailing
        - alert: OnDeleteNoLeader
          # A replica that can't be scraped counts as a standby. Each installation is judged by itself.
          expr: >-
            max by (namespace, service) (ondelete_leader or 0 * up{job="ondelete"}) == 0
            or on () absent(ondelete_leader)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: No ondelete replica is seen to lead, so rollouts may be standing still.
            runbook: docs/runbooks.md#ondeletenoleader
        - alert: OnDeleteDrainHeld
          # EKS gives up on a node after 15 minutes. The gauge is an age already, so there is no `for`.
          expr: max by (namespace, policy) (ondelete_drain_waiting_seconds) >= 600
          labels: {severity: warning}
          annotations:
            summary: "Policy {{ $labels.namespace }}/{{ $labels.policy }} has held a drain for {{ $value | humanizeDuration }}."
            runbook: docs/runbooks.md#ondeletedrainheld
        - alert: OnDeleteWebhookUnreachable
          # Only a leader has this series, and only while a policy needs the webhook.
          expr: max by (namespace, service) (ondelete_admission_reachable) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The API server does not reach ondelete's webhook, so drains may be passing with no hooks.
            runbook: docs/runbooks.md#ondeletewebhookunreachable
        - alert: OnDeleteApprovalWaiting
          expr: max by (namespace, policy) (ondelete_policy_state{reason="AwaitingApproval"}) == 1
          for: 4h
          labels: {severity: warning}
          annotations:
            summary: "Policy {{ $labels.namespace }}/{{ $labels.policy }} has waited four hours for an approval."
            runbook: docs/runbooks.md#ondeleteapprovalwaiting
        - alert: OnDeleteFreezeWithoutEnd
          expr: max by (limit) (ondelete_freeze_open_ended) == 1
          for: 12h
          labels: {severity: warning}
          annotations:
            summary: "Limit {{ $labels.limit }} has frozen rollouts for 12 hours, and has no end."
            runbook: docs/runbooks.md#ondeletefreezewithoutend
        - alert: OnDeleteLimitInvalid
          expr: min by (limit) (ondelete_limit_valid) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Limit {{ $labels.limit }} can't be understood, so it freezes all that it may match."
            runbook: docs/runbooks.md#ondeletelimitinvalid
        - alert: OnDeleteNotificationsUndelivered
          expr: sum(max by (namespace, policy) (ondelete_notifications_undelivered)) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Notifications have waited 15 minutes for their receiver ({{ $value }} now)."
            runbook: docs/runbooks.md#ondeletenotificationsundelivered
