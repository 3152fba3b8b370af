//! One policy under limits and freezes. The [`World`] gives its places as the keeper would.

mod fail_closed;
mod failing_pods;
mod freezes;
mod places;

use serde_json::Value;

use super::*;
use crate::api::{Applicant, Holder, Installation};
use allotment::{Own, allot, ended};

impl World {
    /// Adds a limit, or edits the one of that name.
    pub fn limit(&mut self, name: &str, spec: Value) {
        let mut limits = self.limits.all().to_vec();
        let earlier = limits.extract_if(.., |limit| limit.name == name).next().unwrap_or_default();
        let spec = serde_json::from_value(spec).unwrap();
        limits.push(Arc::new(Limit {
            name: name.into(),
            spec,
            generation: earlier.generation + 1,
            ..Limit::clone(&earlier)
        }));
        self.limits = Limits::of(limits);
    }

    pub fn freeze(&mut self) {
        self.limit("freeze", json!({"maxConcurrent": 0, "reason": "Incident 12"}));
    }

    pub fn drop_limit(&mut self, name: &str) {
        self.limits = Limits::of(self.limits.all().iter().filter(|limit| limit.name != name).cloned());
    }

    fn edit_limit(&mut self, name: &str, edit: impl Fn(&mut Limit)) {
        let mut limits = self.limits.all().to_vec();
        edit(Arc::make_mut(limits.iter_mut().find(|limit| limit.name == name).unwrap()));
        self.limits = Limits::of(limits);
    }

    /// A policy that this world does not have takes a place, and keeps it until `vacate`.
    fn occupy(&mut self, limit: &str, namespace: &str, name: &str) {
        let now = Time(self.now);
        let applicant =
            Applicant { namespace: namespace.into(), name: name.into(), uid: name.into(), since: now, attempt: 0 };
        self.edit_limit(limit, |limit| {
            limit.status.holders.push(Holder { applicant: applicant.clone(), given_at: now });
            let namespaces = vec![namespace.to_owned()];
            limit.status.installations.push(Installation {
                namespaces,
                renewed_at: now,
                observed_generation: 99,
                error: None,
            });
        });
    }

    fn vacate(&mut self, limit: &str, name: &str) {
        self.edit_limit(limit, |limit| limit.status.holders.retain(|holder| holder.applicant.name != name));
    }

    /// Plans and allots until neither has anything left to do.
    #[track_caller]
    pub fn serve(&mut self) -> Plan {
        for _ in 0..10 {
            let plan = self.settle();
            let policies = [Arc::new(self.policy.clone())];
            let own = Own { namespaces: &["shop".to_owned()], policies: &policies, confirmed: &[] };
            let mut confirmed = ended(self.limits.all(), &own, self.now);
            confirmed.retain(|holder| holder.uid == self.policy.uid);
            let writes = allot(self.limits.all(), &Own { confirmed: &confirmed, ..own }, self.now).writes;
            if writes.is_empty() {
                return plan;
            }
            for (limit, status) in writes {
                self.edit_limit(&limit.name, |limit| limit.status = status.clone());
            }
        }
        panic!("the keeper does not come to rest");
    }

    fn holders(&self, limit: &str) -> Vec<&str> {
        let limit = self.limits.all().iter().find(|known| known.name == limit).unwrap();
        limit.status.holders.iter().map(|holder| holder.applicant.name.as_str()).collect()
    }
}

fn limited(mut world: World) -> World {
    world.limit("databases", json!({"maxConcurrent": 1, "reason": "Holiday traffic"}));
    world
}
