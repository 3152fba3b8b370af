# Vault with Raft storage: restart and unseal each standby, and then the active node. That does not step down, as
# HashiCorp's guide to upgrades has it: it releases the lock when it stops.
#
# Assumes three or more voters, each in a container called `vault`, that serve TLS on port 8200 and are Ready when
# unsealed, also as standbys. No pod goes while one of these is missing:
#   Secret vault-tls      ca.crt, which signed a certificate for SET.NAMESPACE.svc
#   Secret vault-rollout  token, with this Vault policy:
#                           path "sys/storage/raft/autopilot/state" { capabilities = ["read"] }
#   Secret vault-unseal   first, second and third, each a request body: {"key": "..."}
# Whoever reads vault-unseal can unseal Vault. With auto-unseal, leave out that Secret and afterStart.
# With `covers: [NewPods]`, a pod is also unsealed after a crash, a reboot of its node, or a delete by hand.
apiVersion: ondelete.dev/v1
kind: RolloutPolicy
metadata:
  name: vault
spec:
  targetRef: {name: vault}
  container: vault
  roles:
    - name: active
      http:
        port: 8200
        path: /v1/sys/health
        tls: &tls
          serverName: $(SET_NAME).$(NAMESPACE).svc
          ca: {secretKeyRef: {name: vault-tls, key: ca.crt}}
        expect: {status: [200], jsonPath: $.standby, equals: false}
        # A standby, a performance standby, or sealed. A mesh proxy's own 429 or 503 has no such body.
        deny: {status: [429, 473, 503], jsonPath: "$[?$.standby == true || $.sealed == true]"}
  gates:
    # Autopilot takes some seconds to notice a loss, so one good answer is not enough.
    - name: can-lose-a-voter
      pods: All
      role: active
      stableFor: 15s
      http:
        port: 8200
        path: /v1/sys/storage/raft/autopilot/state
        tls: *tls
        headers:
          - {name: X-Vault-Token, valueFrom: {secretKeyRef: {name: vault-rollout, key: token}}}
        expect: {jsonPath: "$[?@.healthy == true].failure_tolerance", min: 1}
  hooks:
    afterStart: # one step for each key of the threshold, each with a key of its own; the last expects the result
      - name: unseal-1
        http:
          port: 8200
          method: POST
          path: /v1/sys/unseal
          tls: *tls
          bodyFrom: {secretKeyRef: {name: vault-unseal, key: first}}
      - name: unseal-2
        http:
          port: 8200
          method: POST
          path: /v1/sys/unseal
          tls: *tls
          bodyFrom: {secretKeyRef: {name: vault-unseal, key: second}}
      - name: unseal-3
        http:
          port: 8200
          method: POST
          path: /v1/sys/unseal
          tls: *tls
          bodyFrom: {secretKeyRef: {name: vault-unseal, key: third}}
          expect: {jsonPath: $.sealed, equals: false}
