# etcd: one member at a time while all are healthy, the leader last, and only after it has moved its leadership.
#
# Assumes three or more members, each named after its pod and in a container called `etcd`, with plain HTTP for
# clients on port 2379 of the pod's IP address. With TLS, add `tls` to each request.
#
# With the admission webhook, add `covers: [Drains, ScaleDowns]`. A departing member is taken off the list only once its
# pod has gone, so a scale-down that is cancelled before then has nothing to undo. A later scale-up must add it again.
apiVersion: ondelete.dev/v1
kind: RolloutPolicy
metadata:
  name: etcd
spec:
  targetRef: {name: etcd}
  container: etcd
  roles:
    - name: leader
      http:
        port: 2379
        method: POST
        path: /v3/maintenance/status
        body: "{}"
        expect: {jsonPath: "$[?$.leader && $.leader == $.header.member_id]"}
        deny: {jsonPath: "$[?$.leader && $.leader != $.header.member_id]"}
  gates:
    - name: all-healthy
      pods: All # one member's answer says nothing of its peers
      causes: [Outdated, Requested, Drain, ScaleDown, Config]
      stableFor: 2s
      recheck: true
      http: {port: 2379, path: /health, expect: {jsonPath: $.health, equals: "true"}}
    - name: keeps-a-majority # of two members, the one that is left could not take the other off the list
      causes: [ScaleDown]
      pods: Any
      http:
        port: 2379
        method: POST
        path: /v3/cluster/member/list
        body: "{}"
        expect: {jsonPath: "$.members[*]", count: {min: 3}}
  hooks:
    beforePod:
      - name: find-successor
        whenRole: leader
        http:
          port: 2379
          method: POST
          path: /v3/cluster/member/list
          body: "{}"
          capture: {SUCCESSOR_ID: "$.members[?@.name == '$(SUCCESSOR_NAME)'].ID"}
      - name: move-leader
        whenRole: leader
        handOver: true
        http:
          port: 2379
          method: POST
          path: /v3/maintenance/transfer-leadership
          body: '{"targetID": "$(SUCCESSOR_ID)"}'
    beforeScaleDown:
      - name: find-member
        pods: Any
        http:
          port: 2379
          method: POST
          path: /v3/cluster/member/list
          body: "{}"
          capture: {MEMBER_ID: "$.members[?@.name == '$(POD_NAME)'].ID"}
    afterScaleDown:
      - name: remove-member
        http:
          port: 2379
          method: POST
          path: /v3/cluster/member/remove
          body: '{"ID": "$(MEMBER_ID)"}'
        until:
          pods: All
          http:
            port: 2379
            method: POST
            path: /v3/cluster/member/list
            body: "{}"
            expect: {jsonPath: "$.members[?@.ID == '$(MEMBER_ID)']", count: {max: 0}}
