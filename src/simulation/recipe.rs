//! The roles, gates and hooks that a random policy picks from.

use std::fmt;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::api::PolicySpec;

pub const LEADER: &str = "leader";
pub const GATE: &str = "healthy";
pub const SET_GATE: &str = "set-whole";
pub const ZONE_GATE: &str = "zone-whole";
pub const HAND_OVER: &str = "hand-over";
/// Of every hook.
pub const DEADLINE_SECONDS: i64 = 6;

/// Each with its list, and what sets it apart from a plain HTTP call.
pub static CATALOGUE: LazyLock<[(&str, &str, Value); 18]> = LazyLock::new(|| {
    let job = json!({"fromCronJob": "task"});
    let probe = json!({"port": 80, "expect": {"status": [200]}, "deny": {"status": [503]}});
    [
        (LEADER, "roles", json!({"http": probe})),
        (GATE, "gates", json!({"pods": "Any"})),
        ("quiet", "gates", json!({"optional": true})),
        (SET_GATE, "gates", json!({"each": "Set"})),
        (ZONE_GATE, "gates", json!({"each": "Zone"})),
        ("freeze", "beforeRollout", json!({})),
        ("back-up", "beforeRollout", json!({"job": job})),
        ("drain", "beforePod", json!({})),
        (HAND_OVER, "beforePod", json!({"whenRole": LEADER})),
        ("snapshot", "beforePod", json!({"job": job})),
        ("notify", "beforePod", json!({"optional": true, "pods": "Others"})),
        ("unseal", "afterStart", json!({})),
        ("rejoin", "afterPod", json!({})),
        ("undrain", "afterPod", json!({"always": true})),
        ("warm-up", "afterPod", json!({"delay": "2s"})),
        ("resume", "afterPod", json!({"always": true, "job": job})),
        ("report", "afterRollout", json!({})),
        ("thaw", "afterRollout", json!({"always": true})),
    ]
});

/// One bit for each entry of the catalogue.
#[derive(Clone, Copy)]
pub struct Pick(pub u32);

impl Pick {
    pub fn only(name: &str) -> Self {
        Self(1 << CATALOGUE.iter().position(|entry| entry.0 == name).expect("a step of the catalogue"))
    }

    fn entries(self) -> impl Iterator<Item = &'static (&'static str, &'static str, Value)> {
        CATALOGUE.iter().enumerate().filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|(_, entry)| entry)
    }

    pub fn has(self, name: &str) -> bool {
        self.entries().any(|entry| entry.0 == name)
    }

    pub fn write_into(self, spec: &mut PolicySpec) {
        let mut picked = json!({"hooks": {}});
        for (name, list, traits) in self.entries().filter(|entry| entry.0 != HAND_OVER || self.has(LEADER)) {
            let mut step = traits.clone();
            step["name"] = json!(name);
            if ["http", "job", "delay"].iter().all(|action| step.get(action).is_none()) {
                step["http"] = json!({"port": 80});
            }
            let list = if ["roles", "gates"].contains(list) {
                &mut picked[list]
            } else {
                step["deadline"] = json!(format!("{DEADLINE_SECONDS}s"));
                &mut picked["hooks"][list]
            };
            *list = list.as_array().into_iter().flatten().cloned().chain([step]).collect();
        }
        let picked: PolicySpec = serde_json::from_value(picked).expect("a spec");
        (spec.roles, spec.gates, spec.hooks) = (picked.roles, picked.gates, picked.hooks);
    }
}

impl fmt::Debug for Pick {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries().map(|entry| entry.0)).finish()
    }
}
