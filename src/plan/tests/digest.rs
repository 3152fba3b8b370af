//! The digest of the hooks is stored in a turn. If a release changed it, an upgrade would give up every open turn.

use super::*;

/// Every kind of action, with few fields set, so that a new field which serialises by default shows here.
fn hooks() -> serde_json::Value {
    let secret = json!({"secretKeyRef": {"name": "db", "key": "token"}});
    let expect = json!({"jsonPath": "$.peers[*]", "count": {"min": 2}});
    json!({
        "beforeRollout": [{"name": "back-up", "job": {"fromCronJob": "back-up"}}],
        "beforePod": [{
            "name": "drain",
            "http": {
                "port": 9200,
                "headers": [{"name": "X-Token", "valueFrom": secret}],
                "basicAuth": {"secretName": "db"},
                "tls": {"ca": secret},
                "capture": {"ID": "$.id"},
            },
            "until": {"exec": {"command": ["drained"], "expect": expect}},
        }],
        "afterStart": [{"name": "warm", "delay": "30s"}],
        "afterPod": [{"name": "undrain", "always": true, "pods": "Any", "http": {"port": "api", "method": "PUT"}}],
        "afterRollout": [{"name": "quiet", "timeout": "5s", "prometheus": {"query": "up", "min": 1}}],
    })
}

#[test]
fn the_stored_digest_of_the_hooks_is_that_of_the_first_release() {
    let status = World::outdated(1).with_hooks(hooks()).settle().status;
    assert_eq!(status.turns[0].hooks.digest, "831e0f002b");
    assert_eq!(status.rollout_hooks.unwrap().hooks.digest, "831e0f002b");
}
