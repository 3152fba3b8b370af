# Redis 7 with Sentinel: the replicas first, then a failover, then the old master. Needs `run --allow-exec`.
#
# Assumes three pods, each with the containers `redis` (port 6379) and `sentinel` (port 26379), which have redis-cli,
# sh, awk and timeout. Sentinel calls the master `mymaster`. A member may announce any address that all pods can reach:
# its own, a Service's or a host name. A pod that starts asks Sentinel whom to follow, and a Sentinel should keep its
# ID through a restart. With a password, set REDISCLI_AUTH in both containers.
apiVersion: ondelete.dev/v1
kind: RolloutPolicy
metadata:
  name: redis
spec:
  targetRef: {name: redis}
  container: redis
  roles:
    - name: master
      exec:
        container: redis
        command: [redis-cli, -e, role]
        expect: {matches: ^master}
        deny: {matches: ^slave}
  gates:
    - name: replicas-online
      pods: All
      role: master
      recheck: true # after a failover, of the new master
      exec:
        container: redis
        command: [redis-cli, -e, --json, role]
        expect: {jsonPath: "$[2][*]", count: {min: 2}}
    - name: sentinels-see-replicas
      pods: All
      exec:
        container: sentinel
        command: [redis-cli, -e, --json, -p, "26379", sentinel, replicas, mymaster]
        expect: {jsonPath: "$[?@.flags == 'slave' && @['master-link-status'] == 'ok']", count: {min: 2}}
    # A Sentinel that comes back with a new ID is counted twice, for ever, and a failover needs a majority of all.
    - name: sentinels-have-quorum
      pods: All
      recheck: true
      exec:
        container: sentinel
        command:
          - sh
          - -ec
          - |
            redis-cli -e -p 26379 sentinel sentinels mymaster | awk >&2 '
              function fail(why) { print why; exit 1 }
              field == "flags" { known++; up += ($0 == "sentinel") }
              { field = $0 }
              END {
                if (known >= $(REPLICAS)) fail("it knows too many Sentinels; run SENTINEL RESET mymaster on each, 30s apart")
                if (up < $(REPLICAS) - 1) fail("it does not see every other Sentinel")
              }'
            redis-cli -e -p 26379 sentinel ckquorum mymaster
  hooks:
    beforePod:
      # The address that a member announces need not be its pod's, so members are told apart by run ID.
      - name: identify
        whenRole: master
        exec:
          container: redis
          command: [sh, -ec, 'redis-cli -e info server | awk -F "[:\r]" ''$1 == "run_id" {print "\"" $2 "\""}''']
          capture: {RUN_ID: $}
      # After SENTINEL FAILOVER alone, the old master goes on acknowledging writes that are then lost.
      # It is one command, so that the pause can't lapse between two steps. If it fails, writes wait for up to 30s.
      - name: fail-over
        whenRole: master
        handOver: true
        deadline: 2m
        exec:
          container: redis
          command:
            - timeout
            - "20"
            - sh
            - -ec
            - |
              sentinel() { redis-cli -e -p 26379 sentinel "$@" mymaster; }
              run_id() { timeout 2 redis-cli "$@" info server | awk -F: '$1 == "run_id" {print $2}'; }
              # Sets host, port and id to those of the master that Sentinel names.
              find_master() {
                set -- $(sentinel get-master-addr-by-name)
                [ $# = 2 ] && host=$1 && port=$2 && id=$(run_id -h "$host" -p "$port") && [ -n "$id" ]
              }
              # ROLE prints the master's offset, then the address, port and offset of each replica.
              caught_up() { redis-cli role | awk 'NR == 2 {own = $1} NR % 3 == 2 && $1 >= own {n++} END {exit n < $(REPLICAS)}'; }

              own=$(run_id)
              [ -n "$own" ]
              until find_master; do sleep 0.1; done
              redis-cli -e client pause 30000 write
              if [ "$id" = "$own" ]; then
                until caught_up; do sleep 0.1; done
                sentinel failover
              fi
              until find_master && [ "$id" != "$own" ]; do sleep 0.1; done
              redis-cli -e replicaof "$host" "$port"
              redis-cli -e client unpause
        until: # every Sentinel has finished the switch
          pods: All
          exec:
            container: sentinel
            command: [redis-cli, -e, --json, -p, "26379", sentinel, master, mymaster]
            expect: {jsonPath: "$[?$.flags == 'master' && $.runid != '' && $.runid != '$(RUN_ID)']"}
