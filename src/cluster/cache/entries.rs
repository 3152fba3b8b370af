//! Says how each kind of object enters and leaves the cache, and which changes that gives.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Cache, Change};
use crate::cluster::slim::{Budget, DaemonSet, Node, Procedure, Revision, StatefulSet};
use crate::cluster::store::Stored;
use crate::model::{Limit, PodView, Policy, SetView};

/// An object before and after an update. `None` where it did not exist.
struct Versions<T> {
    old: Option<Arc<T>>,
    new: Option<Arc<T>>,
}

impl<T> Versions<T> {
    fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.old.iter().chain(&self.new)
    }
}

fn replace<T>(map: &mut BTreeMap<String, Arc<T>>, name: &str, view: Option<T>) -> Versions<T> {
    let new = view.map(Arc::new);
    let old = match &new {
        Some(new) => map.insert(name.to_owned(), new.clone()),
        None => map.remove(name),
    };
    Versions { old, new }
}

/// Both versions are announced, since a change of labels can move a set from one policy to another.
fn put_set(map: &mut BTreeMap<String, Arc<SetView>>, name: &str, view: Option<SetView>) -> Vec<Change> {
    replace(map, name, view).iter().cloned().map(Change::Set).collect()
}

impl Stored for Policy {
    type Store = Cache;

    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| {
            let versions = replace(&mut held.policies, name, view);
            let mut changes: Vec<Change> = Vec::new();
            let mut sets: Vec<Arc<SetView>> = Vec::new();
            if versions.old.as_ref().map(|old| &old.spec) != versions.new.as_ref().map(|new| &new.spec) {
                changes.push(Change::Spec);
                sets.extend(versions.iter().flat_map(|policy| held.targets_of(policy)));
            }
            changes.push(Change::Policy { namespace: namespace.to_owned(), name: name.to_owned(), sets });
            let applies_as_before = versions.old.zip(versions.new).is_some_and(|(old, new)| {
                old.status.place_request == new.status.place_request && old.labels == new.labels
            });
            changes.extend((!applies_as_before).then_some(Change::Applicant));
            changes
        })
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| held.policies.keys().map(String::as_str))
    }
}

impl Stored for StatefulSet {
    type Store = Cache;

    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| put_set(&mut held.stateful_sets, name, view.map(|set| set.0)))
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| held.stateful_sets.keys().map(String::as_str))
    }
}

impl Stored for DaemonSet {
    type Store = Cache;

    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| put_set(&mut held.daemon_sets, name, view.map(|set| set.0)))
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| held.daemon_sets.keys().map(String::as_str))
    }
}

impl Stored for Revision {
    type Store = Cache;

    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| {
            let versions = replace(&mut held.revisions, name, view);
            let owns = |set: &&Arc<SetView>| versions.iter().any(|revision| revision.owner == set.uid);
            held.daemon_sets.values().filter(owns).cloned().map(Change::Set).collect()
        })
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| held.revisions.keys().map(String::as_str))
    }
}

impl Stored for PodView {
    type Store = Cache;

    /// Any event on a pod wakes its set, whichever field has changed.
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| {
            let Some(owner) = held.pods.put(name, view) else { return Vec::new() };
            match held.owner_of(name, &owner) {
                Some(set) => vec![Change::Set(set.clone())],
                None => Vec::new(),
            }
        })
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| held.pods.names())
    }
}

impl Stored for Budget {
    type Store = Cache;

    fn put(_: &mut Cache, namespace: &str, _: &str, _: Option<Self>) -> Vec<Change> {
        vec![Change::Budget { namespace: namespace.to_owned() }]
    }

    fn names(_: &Cache) -> Vec<(&str, &str)> {
        Vec::new()
    }
}

impl Stored for Node {
    type Store = Cache;

    /// A node's status changes all the time, so only a change of its labels counts.
    fn put(cache: &mut Cache, _: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        let labels = view.map(|node| node.0);
        if cache.nodes.get(name).map(Arc::as_ref) == labels.as_ref() {
            return Vec::new();
        }
        replace(Arc::make_mut(&mut cache.nodes), name, labels);
        vec![Change::Zones]
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.nodes.keys().map(|name| ("", name.as_str())).collect()
    }
}

impl Stored for Procedure {
    type Store = Cache;

    fn put(cache: &mut Cache, _: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        match view {
            Some(Self(found)) => cache.procedures.insert(name.to_owned(), found),
            None => cache.procedures.remove(name),
        };
        vec![Change::Procedure(name.to_owned())]
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.procedures.keys().map(|name| ("", name.as_str())).collect()
    }
}

impl Stored for Limit {
    type Store = Cache;

    fn put(cache: &mut Cache, _: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        let versions = replace(&mut cache.limits, name, view);
        match (&versions.old, &versions.new) {
            (Some(old), Some(new)) if old.spec == new.spec && old.error == new.error => {
                let holders = versions.iter().flat_map(|limit| &limit.status.holders);
                vec![Change::Places(holders.map(|holder| holder.applicant.uid.clone()).collect())]
            }
            _ => vec![Change::Limit],
        }
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.limits.keys().map(|name| ("", name.as_str())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Containers, Hold, Restart};

    #[test]
    fn a_change_to_one_rare_field_of_a_pod_wakes_its_set() {
        let set = SetView { name: "db".into(), uid: "set".into(), ..SetView::default() };
        let plain = PodView { name: "db-0".into(), owner: "set".into(), ..PodView::default() };
        let containers = Containers { all: vec![crate::model::Container::regular("db", None)], default: None };
        let mut cache = Cache::default();
        StatefulSet::put(&mut cache, "apps", "db", Some(StatefulSet(set)));
        for changed in [
            PodView { restart: Some(Restart::WholeTurn), ..plain.clone() },
            PodView { hold: Some(Hold::Asked), ..plain.clone() },
            PodView { containers: Some(Box::new(containers)), ..plain.clone() },
        ] {
            for pod in [&changed, &plain] {
                let changes = PodView::put(&mut cache, "apps", "db-0", Some(pod.clone()));
                let [Change::Set(woken)] = changes.as_slice() else { panic!("{pod:?} gave {changes:?}") };
                assert_eq!(woken.name, "db");
                assert_eq!(cache.namespace("apps").unwrap().workload(woken).pods, [Arc::new(pod.clone())]);
            }
        }
    }
}
