//! The replicated stores that a history can run, and the policy that the owner of each would write.

use serde_json::{Value, json};

use super::steps::{GATE, HAND_OVER, LEADER};
use crate::api::PolicySpec;
use crate::simulation::world::pod::MAIN_CONTAINER;

pub const DRAIN: &str = "drain";
pub const UNDRAIN: &str = "undrain";
pub const UNSEAL: &str = "unseal";
pub const SILENCE: &str = "silence";
pub const UNSILENCE: &str = "unsilence";
pub const MOVE_DATA: &str = "move-data";
pub const LEAVE: &str = "leave";
pub const FORGET: &str = "forget";
pub const REJOIN: &str = "rejoin";
/// No store is scaled beyond this.
pub const MOST_MEMBERS: usize = 5;
/// How long an attempt at the hand-over waits for another leader.
pub const HAND_OVER_SECONDS: i64 = 4;

/// What a store needs, and how slow it is.
#[derive(Clone, Copy, Debug)]
pub struct StoreKind {
    pub gate: Option<Gate>,
    pub recheck: bool,
    pub hands_over: bool,
    pub drain: Option<Drain>,
    /// A pod that replaces one of ours stays unready until a hook unseals it.
    pub seals: bool,
    /// A hook silences the alerts for the rollout.
    pub silences: bool,
    pub has_disruption_budget: bool,
    pub names_main_container: bool,
    /// How long a member that has come up needs to catch up. Its pod is Ready meanwhile.
    pub lag_seconds: i64,
    pub election_seconds: i64,
    pub covers: Covers,
}

/// What a store's policy covers beyond its rollouts, and how its scale-downs go.
#[derive(Clone, Copy, Debug, Default)]
pub struct Covers {
    pub drains: bool,
    pub scale_downs: bool,
    /// Every start of a main container then leaves its member sealed.
    pub new_pods: bool,
    pub config: bool,
    /// A member that has left the store is not Ready.
    pub leaving_stops: bool,
    /// Its owner mends an incomplete scale-down by scaling back up, and not by hand.
    pub owner_scales_back: bool,
}

impl Covers {
    /// Whether pods come or go by other hands than the rollout's.
    pub fn anything(self) -> bool {
        self.drains || self.scale_downs || self.new_pods
    }

    fn names(self) -> Vec<&'static str> {
        let all = [
            (self.drains, "Drains"),
            (self.scale_downs, "ScaleDowns"),
            (self.new_pods, "NewPods"),
            (self.config, "Config"),
        ];
        all.into_iter().filter(|(is_covered, _)| *is_covered).map(|(_, name)| name).collect()
    }
}

/// What the store's gate asks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    /// A majority is in step without the subject.
    OneCanBeSpared,
    AllInStep,
}

/// What a drain does to its member.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drain {
    /// It gets no new work until it is undrained, even in a new pod.
    Excludes,
    /// The same, and it serves nobody until its pod is replaced.
    Stops,
}

impl StoreKind {
    pub fn write_into(self, spec: &mut PolicySpec) {
        let mut document = json!(spec);
        document["brokenAfter"] = json!("3s");
        document["hooks"] = self.hooks();
        if self.names_main_container {
            document["container"] = json!(MAIN_CONTAINER);
        }
        if self.hands_over {
            let probe = json!({"port": 80, "expect": {"status": [200]}, "deny": {"status": [503]}});
            document["roles"] = json!([{"name": LEADER, "http": probe}]);
        }
        if self.gate.is_some() {
            document["gates"] = json!([{"name": GATE, "pods": "Any", "recheck": self.recheck, "http": {"port": 80}}]);
        }
        if self.gate.is_some() && self.covers.scale_downs {
            document["gates"][0]["causes"] = json!(["Outdated", "Requested", "Drain", "ScaleDown", "Config"]);
        }
        document["covers"] = json!(self.covers.names());
        *spec = serde_json::from_value(document).expect("a spec");
    }

    fn hooks(self) -> Value {
        let until = json!({"http": {"port": 80}});
        let secret = json!({"port": 80, "bodyFrom": {"secretKeyRef": {"name": "keys", "key": "first"}}});
        let drains = self.drain.is_some();
        let scales = self.covers.scale_downs;
        let catalog = [
            (self.silences, "beforeRollout", SILENCE, json!({})),
            (self.hands_over, "beforePod", HAND_OVER, json!({"whenRole": LEADER, "handOver": true, "until": until})),
            (drains, "beforePod", DRAIN, json!({})),
            (self.seals, "afterStart", UNSEAL, json!({"http": secret})),
            (drains, "afterPod", UNDRAIN, json!({"always": true})),
            (self.silences, "afterRollout", UNSILENCE, json!({"always": true})),
            (scales, "beforeScaleDown", MOVE_DATA, json!({})),
            (scales, "beforeScaleDown", LEAVE, json!({})),
            (scales, "afterScaleDown", FORGET, json!({"pods": "Any"})),
            (scales, "cancelScaleDown", REJOIN, json!({})),
        ];
        let mut hooks = json!({});
        for (_, list, name, mut step) in catalog.into_iter().filter(|(needed, ..)| *needed) {
            step["name"] = json!(name);
            step["deadline"] = json!("10s");
            if step.get("http").is_none() {
                step["http"] = json!({"port": 80});
            }
            match &mut hooks[list] {
                Value::Array(steps) => steps.push(step),
                absent => *absent = json!([step]),
            }
        }
        hooks
    }
}
