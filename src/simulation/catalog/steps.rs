//! The roles, gates and hooks that a random policy can have.
//!
//! The catalog lists every step. A [`StepSet`] is a subset of it: the steps of a policy, or the steps that fail.

use std::fmt;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::api::PolicySpec;

/// The only role.
pub const LEADER: &str = "leader";
/// A gate that is due before each pod.
pub const GATE: &str = "healthy";
/// A gate that is due before each set.
pub const SET_GATE: &str = "set-whole";
/// A gate that is due before each zone.
pub const ZONE_GATE: &str = "zone-whole";
/// The hook that makes another pod the leader.
pub const HAND_OVER: &str = "hand-over";
/// Every hook has this deadline.
pub const DEADLINE_SECONDS: i64 = 6;
/// How many steps the catalog has.
pub const STEP_COUNT: usize = 18;

struct StepEntry {
    name: &'static str,
    /// The list of the spec that the step goes into.
    list: &'static str,
    /// The fields in which it differs from a plain HTTP call.
    fields: Value,
}

static STEPS: LazyLock<[StepEntry; STEP_COUNT]> = LazyLock::new(|| {
    let job = json!({"fromCronJob": "task"});
    let probe = json!({"port": 80, "expect": {"status": [200]}, "deny": {"status": [503]}});
    let entry = |name, list, fields| StepEntry { name, list, fields };
    [
        entry(LEADER, "roles", json!({"http": probe})),
        entry(GATE, "gates", json!({"pods": "Any"})),
        entry("quiet", "gates", json!({"optional": true})),
        entry(SET_GATE, "gates", json!({"each": "Set"})),
        entry(ZONE_GATE, "gates", json!({"each": "Zone"})),
        entry("freeze", "beforeRollout", json!({})),
        entry("back-up", "beforeRollout", json!({"job": job})),
        entry("drain", "beforePod", json!({})),
        entry(HAND_OVER, "beforePod", json!({"whenRole": LEADER})),
        entry("snapshot", "beforePod", json!({"job": job})),
        entry("notify", "beforePod", json!({"optional": true, "pods": "Others"})),
        entry("unseal", "afterStart", json!({})),
        entry("rejoin", "afterPod", json!({})),
        entry("undrain", "afterPod", json!({"always": true})),
        entry("warm-up", "afterPod", json!({"delay": "2s"})),
        entry("resume", "afterPod", json!({"always": true, "job": job})),
        entry("report", "afterRollout", json!({})),
        entry("thaw", "afterRollout", json!({"always": true})),
    ]
});

impl StepEntry {
    fn is_hook(&self) -> bool {
        !matches!(self.list, "roles" | "gates")
    }

    fn to_json(&self) -> Value {
        let mut step = self.fields.clone();
        step["name"] = json!(self.name);
        let has_action = ["http", "job", "delay"].iter().any(|action| step.get(action).is_some());
        if !has_action {
            step["http"] = json!({"port": 80});
        }
        if self.is_hook() {
            step["deadline"] = json!(format!("{DEADLINE_SECONDS}s"));
        }
        step
    }
}

/// A subset of the catalog, with one bit for each step.
#[derive(Clone, Copy, PartialEq)]
pub struct StepSet(pub u32);

impl StepSet {
    pub const EMPTY: Self = Self(0);

    pub fn only(name: &str) -> Self {
        let bit = STEPS.iter().position(|entry| entry.name == name).expect("a step of the catalog");
        Self(1 << bit)
    }

    fn entries(self) -> impl Iterator<Item = &'static StepEntry> {
        let bits = (0..STEP_COUNT).filter(move |bit| self.0 & (1 << bit) != 0);
        bits.map(|bit| &STEPS[bit])
    }

    pub fn contains(self, name: &str) -> bool {
        self.entries().any(|entry| entry.name == name)
    }

    /// Replaces the roles, gates and hooks of `spec` with these steps.
    pub fn write_into(self, spec: &mut PolicySpec) {
        let mut document = json!({"hooks": {}});
        for entry in self.entries() {
            // A hook for a role that the policy lacks would make the policy invalid.
            if entry.name == HAND_OVER && !self.contains(LEADER) {
                continue;
            }
            let parent = if entry.is_hook() { &mut document["hooks"] } else { &mut document };
            match &mut parent[entry.list] {
                Value::Array(list) => list.push(entry.to_json()),
                absent => *absent = json!([entry.to_json()]),
            }
        }
        let parsed: PolicySpec = serde_json::from_value(document).expect("a spec");
        spec.roles = parsed.roles;
        spec.gates = parsed.gates;
        spec.hooks = parsed.hooks;
    }
}

impl fmt::Debug for StepSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries().map(|entry| entry.name)).finish()
    }
}
