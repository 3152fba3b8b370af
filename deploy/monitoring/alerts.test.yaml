# For `promtool test rules`. rules.yaml is the `spec` of alerts.yaml.
rule_files: [rules.yaml]
tests:
  - name: two replicas give one stale-revision alert, which outlasts one of them and clears
    interval: 1m
    input_series:
      - {series: 'ondelete_statefulset_stale_revision{namespace="shop",statefulset="db",pod="a"}', values: 1x9 stale}
      - {series: 'ondelete_statefulset_stale_revision{namespace="shop",statefulset="db",pod="b"}', values: 1x19 0x10}
      - {series: 'ondelete_statefulset_stale_revision{namespace="shop",statefulset="db",pod="c"}', values: _x11 1x8 0x10}
      - {series: 'ondelete_statefulset_stale_revision{namespace="shop",statefulset="fine",pod="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: OnDeleteStaleRevision, eval_time: 14m}
      - alertname: OnDeleteStaleRevision
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, statefulset: db}
            exp_annotations:
              summary: shop/db is rolled out, but its currentRevision is behind.
              runbook: docs/runbooks.md#ondeletestalerevision
      - {alertname: OnDeleteStaleRevision, eval_time: 21m}

  - name: outdated pods alert after a day, and are counted once
    interval: 1m
    input_series:
      - {series: 'ondelete_statefulset_outdated_pods{namespace="shop",statefulset="db",pod="a"}', values: 3x700 2x749 0x9}
      - {series: 'ondelete_statefulset_outdated_pods{namespace="shop",statefulset="db",pod="b"}', values: 3x700 2x749 0x9}
      - {series: 'ondelete_statefulset_outdated_pods{namespace="shop",statefulset="fine",pod="a"}', values: 3x60 0x1400}
    alert_rule_test:
      - {alertname: OnDeletePodsOutdated, eval_time: 23h59m}
      - alertname: OnDeletePodsOutdated
        eval_time: 24h
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, statefulset: db}
            exp_annotations:
              summary: shop/db has had outdated pods for a day (2 now).
              runbook: docs/runbooks.md#ondeletepodsoutdated
      - {alertname: OnDeletePodsOutdated, eval_time: 24h15m}

  - name: a stall alerts, and an ordinary wait does not
    interval: 1m
    input_series:
      - {series: 'ondelete_policy_state{namespace="shop",policy="db",reason="Conflict",pod="a"}', values: 1x9 stale}
      - {series: 'ondelete_policy_state{namespace="shop",policy="db",reason="Conflict",pod="b"}', values: 1x9 stale}
      - {series: 'ondelete_policy_state{namespace="shop",policy="cache",reason="Paused",pod="a"}', values: 1x20}
    alert_rule_test:
      - {alertname: OnDeletePolicyStalled, eval_time: 4m}
      - alertname: OnDeletePolicyStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: db, reason: Conflict}
            exp_annotations:
              summary: "Policy shop/db is stalled: Conflict."
              runbook: docs/runbooks.md#ondeletepolicystalled
      - {alertname: OnDeletePolicyStalled, eval_time: 11m}

  - name: a failed preflight alerts, and the look-up before it does not
    interval: 1m
    input_series:
      - {series: 'ondelete_policy_state{namespace="shop",policy="db",reason="PreflightFailed",pod="a"}', values: 1x9}
      - {series: 'ondelete_policy_state{namespace="shop",policy="cache",reason="Checking",pod="a"}', values: 1x9}
    alert_rule_test:
      - alertname: OnDeletePolicyStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: db, reason: PreflightFailed}
            exp_annotations:
              summary: "Policy shop/db is stalled: PreflightFailed."
              runbook: docs/runbooks.md#ondeletepolicystalled

  - name: an incomplete scale-down alerts, and a long drain or scale-down is no stall
    interval: 1m
    input_series:
      - {series: 'ondelete_policy_state{namespace="shop",policy="db",reason="ScaleDownIncomplete"}', values: 1x180}
      - {series: 'ondelete_policy_state{namespace="shop",policy="cache",reason="Draining"}', values: 1x180}
      - {series: 'ondelete_policy_state{namespace="shop",policy="search",reason="ScalingDown"}', values: 1x180}
    alert_rule_test:
      - alertname: OnDeletePolicyStalled
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: db, reason: ScaleDownIncomplete}
            exp_annotations:
              summary: "Policy shop/db is stalled: ScaleDownIncomplete."
              runbook: docs/runbooks.md#ondeletepolicystalled

  - name: a failover is silent, and one installation's leader does not hide that others have none
    interval: 1m
    input_series:
      - {series: 'up{job="ondelete",namespace="fine",pod="a"}', values: 1 0x19}
      - {series: 'up{job="ondelete",namespace="fine",pod="b"}', values: 1x20}
      - {series: 'ondelete_leader{job="ondelete",namespace="fine",pod="a"}', values: 1 stale}
      - {series: 'ondelete_leader{job="ondelete",namespace="fine",pod="b"}', values: 0 0 1x18}
      - {series: 'ondelete_leader{job="ondelete",namespace="standbys",pod="a"}', values: 0x20}
      - {series: 'ondelete_leader{job="ondelete",namespace="standbys",pod="b"}', values: 0x20}
      - {series: 'up{job="ondelete",namespace="down",pod="a"}', values: 0x20}
    alert_rule_test:
      - {alertname: OnDeleteNoLeader, eval_time: 4m}
      - alertname: OnDeleteNoLeader
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: standbys}
            exp_annotations: &no-leader
              summary: No ondelete replica is seen to lead, so rollouts may be standing still.
              runbook: docs/runbooks.md#ondeletenoleader
          - exp_labels: {severity: warning, namespace: down}
            exp_annotations: *no-leader

  - name: an operator that has vanished has no leader
    interval: 1m
    input_series:
      - {series: 'ondelete_leader{job="ondelete",namespace="gone",pod="a"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: OnDeleteNoLeader, eval_time: 9m}
      - alertname: OnDeleteNoLeader
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: *no-leader

  - name: a drain held for ten minutes alerts once and clears, and several short ones do not alert
    interval: 1m
    input_series:
      - {series: 'ondelete_drain_waiting_seconds{namespace="shop",policy="db",pod="a"}', values: 0+60x12 0x5}
      - {series: 'ondelete_drain_waiting_seconds{namespace="shop",policy="db",pod="b"}', values: 0+60x12 0x5}
      - {series: 'ondelete_drain_waiting_seconds{namespace="shop",policy="cache",pod="a"}', values: 60+60x4 60+60x8}
    alert_rule_test:
      - {alertname: OnDeleteDrainHeld, eval_time: 9m}
      - alertname: OnDeleteDrainHeld
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: db}
            exp_annotations:
              summary: Policy shop/db has held a drain for 10m 0s.
              runbook: docs/runbooks.md#ondeletedrainheld
      - {alertname: OnDeleteDrainHeld, eval_time: 13m}

  - name: an unreached webhook alerts across a failover, and another installation's does not hide it
    interval: 1m
    input_series:
      - {series: 'ondelete_admission_reachable{namespace="ops",service="cut-off",pod="a"}', values: 0x2 stale}
      - {series: 'ondelete_admission_reachable{namespace="ops",service="cut-off",pod="b"}', values: _x3 0x4 1x5}
      - {series: 'ondelete_admission_reachable{namespace="ops",service="fine",pod="c"}', values: 1 1 0 0 1x10}
    alert_rule_test:
      - {alertname: OnDeleteWebhookUnreachable, eval_time: 4m}
      - alertname: OnDeleteWebhookUnreachable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, service: cut-off}
            exp_annotations:
              summary: The API server does not reach ondelete's webhook, so drains may be passing with no hooks.
              runbook: docs/runbooks.md#ondeletewebhookunreachable
      - {alertname: OnDeleteWebhookUnreachable, eval_time: 8m}

  - name: an installation that needs no webhook gets neither alert
    interval: 1m
    input_series:
      - {series: 'ondelete_leader{namespace="ops",service="ondelete",pod="a"}', values: 1x20}
    alert_rule_test:
      - {alertname: OnDeleteWebhookUnreachable, eval_time: 20m}
      - {alertname: OnDeleteDrainHeld, eval_time: 20m}

  - name: checks that keep failing alert and clear, and a gate that waits for a new pod does not
    interval: 1m
    input_series:
      - {series: 'ondelete_policy_checks_passing{namespace="shop",policy="db",pod="a"}', values: 0x34 1x9}
      - {series: 'ondelete_policy_checks_passing{namespace="shop",policy="db",pod="b"}', values: 0x34 1x9}
      - {series: 'ondelete_policy_checks_passing{namespace="shop",policy="cache",pod="a"}', values: 0x19 1 0x19}
    alert_rule_test:
      - {alertname: OnDeleteChecksFailing, eval_time: 29m}
      - alertname: OnDeleteChecksFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: db}
            exp_annotations:
              summary: A role, gate or hook of policy shop/db does not work.
              runbook: docs/runbooks.md#ondeletechecksfailing
      - {alertname: OnDeleteChecksFailing, eval_time: 36m}

  - name: an approval that waits alerts after four hours, and a queue does not
    interval: 1m
    input_series:
      - {series: 'ondelete_policy_state{namespace="shop",policy="db",reason="AwaitingApproval",pod="a"}', values: 1x249 stale}
      - {series: 'ondelete_policy_state{namespace="shop",policy="db",reason="AwaitingApproval",pod="b"}', values: 1x249 stale}
      - {series: 'ondelete_policy_state{namespace="shop",policy="cache",reason="Queued",pod="a"}', values: 1x260}
    alert_rule_test:
      - {alertname: OnDeleteApprovalWaiting, eval_time: 3h59m}
      - alertname: OnDeleteApprovalWaiting
        eval_time: 4h
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: db}
            exp_annotations:
              summary: Policy shop/db has waited four hours for an approval.
              runbook: docs/runbooks.md#ondeleteapprovalwaiting
      - {alertname: OnDeleteApprovalWaiting, eval_time: 4h11m}

  - name: a freeze alerts after twelve hours, unless it has an end
    interval: 1m
    input_series:
      - {series: 'ondelete_freeze_open_ended{limit="incident",pod="a"}', values: 1x729 stale}
      - {series: 'ondelete_freeze_open_ended{limit="holidays",pod="a"}', values: 0x740}
    alert_rule_test:
      - {alertname: OnDeleteFreezeWithoutEnd, eval_time: 11h59m}
      - alertname: OnDeleteFreezeWithoutEnd
        eval_time: 12h
        exp_alerts:
          - exp_labels: {severity: warning, limit: incident}
            exp_annotations:
              summary: Limit incident has frozen rollouts for 12 hours, and has no end.
              runbook: docs/runbooks.md#ondeletefreezewithoutend
      - {alertname: OnDeleteFreezeWithoutEnd, eval_time: 12h11m}

  - name: a limit alerts if any installation can't understand it
    interval: 1m
    input_series:
      - {series: 'ondelete_limit_valid{limit="databases",pod="old"}', values: 0x9 1x5}
      - {series: 'ondelete_limit_valid{limit="databases",pod="new"}', values: 1x15}
    alert_rule_test:
      - {alertname: OnDeleteLimitInvalid, eval_time: 4m}
      - alertname: OnDeleteLimitInvalid
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, limit: databases}
            exp_annotations:
              summary: Limit databases can't be understood, so it freezes all that it may match.
              runbook: docs/runbooks.md#ondeletelimitinvalid
      - {alertname: OnDeleteLimitInvalid, eval_time: 11m}

  - name: undelivered notifications give one alert, and are counted once
    interval: 1m
    input_series:
      - {series: 'ondelete_notifications_undelivered{namespace="shop",policy="db",pod="a"}', values: 2x19 stale}
      - {series: 'ondelete_notifications_undelivered{namespace="shop",policy="db",pod="b"}', values: 2x19 stale}
      - {series: 'ondelete_notifications_undelivered{namespace="shop",policy="cache",pod="a"}', values: 1x19 stale}
    alert_rule_test:
      - {alertname: OnDeleteNotificationsUndelivered, eval_time: 14m}
      - alertname: OnDeleteNotificationsUndelivered
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Notifications have waited 15 minutes for their receiver (3 now).
              runbook: docs/runbooks.md#ondeletenotificationsundelivered
      - {alertname: OnDeleteNotificationsUndelivered, eval_time: 21m}
