//! The rules of docs/safety.md, judged on the model's truth. Nothing here calls the planner.
//!
//! No client can know of a fault after its read, so an act is judged on the state that was read, with all of the
//! policy's own removals added: those that have landed since, and those that still may.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::cluster::{Cluster, Pod, Set};
use super::history::Health;
use super::{Verdict, require, seconds};
use crate::api::{AmountText, DurationText, Mode, Removal};
use crate::plan::Policy;

/// The truth at the time of a read.
pub struct Grounds {
    pub now: Timestamp,
    sets: Vec<Set>,
    /// Each state of the policies from the read on. A write can prove a later one, so any may justify an act.
    policies: Vec<Vec<Arc<Policy>>>,
    /// The UIDs of the pods that the policy has removed since, or whose removal may land.
    pub removed: Vec<String>,
}

/// What one policy has done, over all processes.
#[derive(Default)]
pub struct Ledger {
    /// The pods whose removal it has put on record, as slot and serial.
    pub claimed: Vec<(String, usize)>,
    /// The slot of each pod that it has removed, with the generation that the set was read at.
    pub replaced: Vec<(String, i64)>,
    /// The pods whose present turn has had before-hooks, which may be why they are unready.
    pub prepared: BTreeSet<String>,
}

impl Grounds {
    pub fn of(cluster: &Cluster, in_flight: Vec<String>) -> Self {
        let policies = vec![cluster.policies.clone()];
        Self { now: cluster.now, sets: cluster.sets.clone(), policies, removed: in_flight }
    }

    pub fn witness(&mut self, cluster: &Cluster) {
        self.policies.push(cluster.policies.clone());
    }

    pub fn pod(&self, uid: &str) -> Option<(&Set, &Pod)> {
        self.sets.iter().find_map(|set| Some((set, set.pods.iter().find(|pod| pod.view.uid == uid)?)))
    }

    pub fn has_slot(&self, slot: &str) -> bool {
        self.sets.iter().any(|set| set.slots().any(|ordinal| format!("{}-{ordinal}", set.view.name) == slot))
    }

    fn justify<T>(&self, uid: &str, judge: impl Fn(&Policy, &[Arc<Policy>]) -> Result<T, String>) -> Result<T, String> {
        let mut verdict = Err("the policy is gone".to_owned());
        for policies in &self.policies {
            if let Some(policy) = policies.iter().find(|policy| policy.uid == uid) {
                verdict = verdict.or_else(|_| judge(policy, policies));
            }
        }
        verdict
    }

    /// Returns what is remarkable about a removal that keeps the rules.
    pub fn removal(&self, policy: &str, ledger: &Ledger, pod: &str, by: Removal) -> Result<Vec<&'static str>, String> {
        let (set, pod) = self.pod(pod).ok_or("rule 8: removed a pod that was not read")?;
        self.justify(policy, |policy, policies| {
            sole_keeper(policy, policies, set)?;
            let judge = |as_ready| Case { grounds: self, policy, set }.removal(ledger, pod, by, as_ready);
            let prepared = ledger.prepared.contains(&pod.view.uid);
            judge(pod.health == Health::Ready).or_else(|broken| if prepared { judge(true) } else { Err(broken) })
        })
    }

    pub fn correction(&self, policy: &str, set: &str, revision: &str) -> Verdict {
        let set = self.sets.iter().find(|known| known.view.uid == set).ok_or("corrected an unknown set")?;
        self.justify(policy, |policy, policies| {
            sole_keeper(policy, policies, set)?;
            require(policy.spec.mode != Mode::Observe, "corrected the status in mode Observe")?;
            require(Case { grounds: self, policy, set }.verified(), "rule 1: corrected a set that is not verified")?;
            require(revision == set.view.update_revision, "rule 1: wrote a revision that the pods don't run")?;
            require(revision != set.view.current_revision, "rule 1: wrote what was right already")
        })
    }

    pub fn ready(&self, policy: &str) -> Verdict {
        self.justify(policy, |policy, _| {
            let done = |set: &Set| {
                Case { grounds: self, policy, set }.verified() && set.view.current_revision == set.view.update_revision
            };
            let mut targets = self.sets.iter().filter(|set| targets(policy, set));
            require(targets.all(done), "rule 2: Ready, but a set is not verified and corrected")
        })
    }
}

/// Rule 7, for a cluster in which nothing has moved for longer than the deadline.
pub fn no_silent_wait(cluster: &Cluster) -> Verdict {
    for policy in &cluster.policies {
        let (spec, status) = (&policy.spec, &policy.status);
        require(status.observed_generation == Some(policy.generation), "rule 7: the status is of an earlier spec")?;
        require(!policy.deleting, "steps, rule 5: a deletion is held past every deadline")?;
        let reason = status.condition("Ready").map_or("", |ready| &ready.reason);
        let explained = match reason {
            "UpToDate" => Grounds::of(cluster, Vec::new()).ready(&policy.uid).is_ok(),
            "Paused" => spec.paused,
            "Partitioned" => spec.partition > 0,
            "AwaitingRemoval" => spec.mode != Mode::Manage,
            "StaleRevision" => spec.mode == Mode::Observe,
            _ => status.holds("Stalled") && !status.holds("Reconciling"),
        };
        require(explained, &format!("rule 7: {} rests at {reason} and is not stalled", policy.name))?;
        let mut sets = cluster.sets.iter().filter(|set| targets(policy, set));
        let contested = is_valid(policy)
            && spec.mode != Mode::Observe
            && sets.any(|set| sole_keeper(policy, &cluster.policies, set).is_err());
        require(contested == (reason == "Conflict"), "rule 9: Conflict is not reported just when there is one")?;
    }
    Ok(())
}

pub fn is_valid(policy: &Policy) -> bool {
    !span(&policy.spec.progress_deadline).is_zero()
}

fn targets(policy: &Policy, set: &Set) -> bool {
    policy.spec.target_ref.as_ref().is_some_and(|target| target.name == set.view.name)
}

fn sole_keeper(policy: &Policy, policies: &[Arc<Policy>], set: &Set) -> Verdict {
    require(targets(policy, set), "acted on a set that is not a target")?;
    let rival =
        |other: &Arc<Policy>| other.uid != policy.uid && other.spec.mode != Mode::Observe && targets(other, set);
    require(!policies.iter().any(rival), "rule 9: acted in spite of a rival")
}

fn span(text: &DurationText) -> SignedDuration {
    seconds(text.0.trim_end_matches('s').parse().expect("whole seconds"))
}

/// One set under one policy.
struct Case<'a> {
    grounds: &'a Grounds,
    policy: &'a Policy,
    set: &'a Set,
}

impl Case<'_> {
    fn budget(&self) -> usize {
        match &self.policy.spec.max_unavailable {
            AmountText::Number(count) => *count as usize,
            AmountText::Text(text) => {
                (self.set.view.replicas * text.trim_end_matches('%').parse::<usize>().expect("a percentage") / 100)
                    .max(1)
            }
        }
    }

    fn min_ready(&self) -> SignedDuration {
        seconds(self.set.view.min_ready_seconds.max(self.policy.spec.min_ready_seconds.into()))
    }

    fn age(&self, pod: &Pod) -> SignedDuration {
        self.grounds.now.duration_since(pod.since)
    }

    fn outdated(&self, pod: &Pod) -> bool {
        pod.view.revision != self.set.view.update_revision
    }

    fn held(&self, pod: &Pod) -> bool {
        pod.ordinal < self.set.view.first_ordinal + self.policy.spec.partition as usize
    }

    fn staying(&self, ordinal: usize) -> Option<&Pod> {
        self.set.pod(ordinal).filter(|pod| !pod.view.terminating && !self.grounds.removed.contains(&pod.view.uid))
    }

    fn available(&self, ordinal: usize) -> bool {
        self.staying(ordinal).is_some_and(|pod| pod.health == Health::Ready && self.age(pod) >= self.min_ready())
    }

    fn observed(&self) -> bool {
        self.set.view.observed_generation == self.set.view.generation
    }

    fn departing(&self) -> bool {
        self.set.pods.iter().any(|pod| !self.set.slots().contains(&pod.ordinal))
    }

    fn verified(&self) -> bool {
        self.observed()
            && !self.departing()
            && self.set.slots().all(|ordinal| self.available(ordinal))
            && !self.set.pods.iter().any(|pod| self.outdated(pod))
    }

    /// A pod's times tell only of its last spell of readiness, and only to the second.
    fn failed_replacement(&self, ledger: &Ledger, pod: &Pod) -> bool {
        ledger.claimed.iter().any(|(slot, serial)| *slot == pod.view.name && *serial < pod.serial)
            && pod.last_spell < self.min_ready().max(seconds(2)) + seconds(1)
    }

    fn broken(&self, ledger: &Ledger, pod: &Pod) -> bool {
        let spec = &self.policy.spec;
        let beyond_help = match pod.health {
            Health::Ready => false,
            Health::Unready => spec.replace_unready || self.failed_replacement(ledger, pod),
            _ => true,
        };
        beyond_help && self.outdated(pod) && self.age(pod) >= span(&spec.broken_after)
    }

    /// Broken beyond doubt, and free to go.
    fn overdue(&self, pod: &Pod) -> bool {
        let patience = span(&self.policy.spec.broken_after) + seconds(1);
        !pod.view.running && self.outdated(pod) && !self.held(pod) && self.age(pod) >= patience
    }

    fn removal(&self, ledger: &Ledger, pod: &Pod, by: Removal, as_ready: bool) -> Result<Vec<&'static str>, String> {
        let (spec, view) = (&self.policy.spec, &self.set.view);
        require(spec.mode == Mode::Manage && !spec.paused, "removed a pod while paused or not managing")?;
        require(is_valid(self.policy) && !self.policy.deleting, "removed a pod for an invalid or deleted policy")?;
        require(self.set.slots().contains(&pod.ordinal) && !self.held(pod), "removed a held or departing pod")?;
        require(self.observed() && self.outdated(pod), "rule 3: not an outdated pod of an observed set")?;
        require(!pod.view.terminating, "removed a pod twice")?;
        let comebacks = ledger.replaced.iter().filter(|(slot, at)| *slot == pod.view.name && *at == view.generation);
        require(comebacks.count() < 3, "rule 8: removed a pod that came back outdated three times")?;

        let down = || self.set.slots().filter(|ordinal| *ordinal != pod.ordinal && !self.available(*ordinal));
        let mut kinds = Vec::new();
        if as_ready {
            require(!self.departing(), "rule 3: removed a Ready pod during a scale-down")?;
            require(down().count() < self.budget(), "rule 4: more than maxUnavailable slots are unavailable")?;
            let mut others = self.set.slots().filter_map(|ordinal| self.staying(ordinal));
            let overdue = |other: &Pod| self.overdue(other) && !ledger.prepared.contains(&other.view.uid);
            require(!others.any(overdue), "rule 5: a Ready pod went before a broken one")?;
            kinds.push("removed a Ready pod");
        } else if !self.broken(ledger, pod) {
            return Err("rule 5: removed an unready pod that is not broken".into());
        } else if pod.view.running {
            // OrderedReady fills no slot above a broken pod, so counting those would keep the fix out for good.
            let excused = |ordinal: usize| {
                self.staying(ordinal).is_some_and(|other| self.broken(ledger, other))
                    || (view.ordered_ready && ordinal > pod.ordinal && self.set.pod(ordinal).is_none())
            };
            let counted = down().filter(|ordinal| !excused(*ordinal)).count();
            require(counted < self.budget(), "rule 5: a broken pod that runs went past the budget")?;
            kinds.push("removed a broken pod that runs");
        } else {
            kinds.push("removed a pod with nothing to lose");
        }
        let stranded = view.ordered_ready && pod.view.running && down().any(|ordinal| ordinal < pod.ordinal);
        require(!stranded, "rule 6: removed a running pod above an unavailable slot")?;
        let method = if pod.view.running || as_ready { spec.removal } else { Removal::Delete };
        require(by == method, "rule 5: the wrong kind of removal")?;

        let remarks = [
            (pod.health == Health::Unready && !spec.replace_unready, "removed a replacement that was never available"),
            (
                self.grounds.removed.iter().any(|uid| *uid != pod.view.uid),
                "removed a pod while another removal was open",
            ),
            (view.current_revision == view.update_revision, "removed a pod while the revisions were equal"),
        ];
        kinds.extend(remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)));
        Ok(kinds)
    }
}
