# PostgreSQL with Patroni: the replicas first, then a switchover, then the old leader.
#
# Assumes three members, each named after its pod, with Patroni's REST API on port 8008. It may be a standby cluster.
# If that API asks for a password, add `basicAuth` to the switchover.
apiVersion: ondelete.dev/v1
kind: RolloutPolicy
metadata:
  name: postgres
spec:
  targetRef: {name: postgres}
  roles:
    - name: leader
      http:
        port: 8008
        path: /leader
        expect: {status: [200], jsonPath: $.patroni.scope}
        deny: {status: [503], jsonPath: $.patroni.scope} # a mesh proxy's own 503 has no such body
  gates:
    # A replica that has lost its connection still looks ready, so ask the leader who streams.
    - name: replicas-streaming
      pods: All
      role: leader
      stableFor: 5s
      recheck: true # after a switchover, of the new leader
      http:
        port: 8008
        path: /patroni
        expect:
          # A backup client streams too, and is no replica.
          jsonPath: $.replication[?@.state == 'streaming' && match(@.application_name, '$(SET_NAME)-[0-9]+')]
          count: {min: 2} # one less than the set's replicas
    # At most 1 MiB behind, which is Patroni's default limit for a new leader. A lag of "unknown" fails.
    - name: replicas-caught-up
      pods: Any
      http:
        port: 8008
        path: /cluster
        expect:
          jsonPath: $.members[?@.role == 'leader' || @.role == 'standby_leader' || @.lag <= 1048576]
          count: {min: $(REPLICAS)}
  hooks:
    beforePod:
      # With no candidate named, Patroni picks one: in synchronous mode, a synchronous standby.
      - name: switchover
        whenRole: leader
        handOver: true
        timeout: 1m
        http: {port: 8008, method: POST, path: /switchover, body: '{"leader": "$(POD_NAME)"}'}
        until:
          http: {port: 8008, path: /replica}
