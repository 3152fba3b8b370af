//! How each kind of object enters and leaves the cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Cache, Change};
use crate::api::SetKind;
use crate::cluster::slim::{Budget, DaemonSet, Node, Revision, StatefulSet, View};
use crate::plan::{PodView, Policy, SetView};

pub trait Cached: View {
    /// `None` removes it.
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change>;
    /// The namespace and name of each that is held.
    fn names(cache: &Cache) -> Vec<(&str, &str)>;
}

/// Gives the old and the new.
fn replace<T>(map: &mut BTreeMap<String, Arc<T>>, name: &str, view: Option<T>) -> [Option<Arc<T>>; 2] {
    let new = view.map(Arc::new);
    let old = match &new {
        Some(new) => map.insert(name.to_owned(), new.clone()),
        None => map.remove(name),
    };
    [old, new]
}

fn put_set(map: &mut BTreeMap<String, Arc<SetView>>, name: &str, view: Option<SetView>) -> Vec<Change> {
    replace(map, name, view).into_iter().flatten().map(Change::Set).collect()
}

impl Cached for Policy {
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| {
            let [old, new] = replace(&mut held.policies, name, view);
            let same_spec = old.as_ref().map(|old| &old.spec) == new.as_ref().map(|new| &new.spec);
            let sets =
                old.iter().chain(&new).filter(|_| !same_spec).flat_map(|policy| held.targets_of(policy)).collect();
            vec![Change::Policy { namespace: namespace.to_owned(), name: name.to_owned(), sets }]
        })
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| &held.policies)
    }
}

impl Cached for StatefulSet {
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| put_set(&mut held.stateful_sets, name, view.map(|set| set.0)))
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| &held.stateful_sets)
    }
}

impl Cached for DaemonSet {
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| put_set(&mut held.daemon_sets, name, view.map(|set| set.0)))
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| &held.daemon_sets)
    }
}

impl Cached for Revision {
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| {
            let versions = replace(&mut held.revisions, name, view);
            let owns = |set: &&Arc<SetView>| versions.iter().flatten().any(|revision| revision.owner == set.uid);
            held.daemon_sets.values().filter(owns).cloned().map(Change::Set).collect()
        })
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| &held.revisions)
    }
}

impl Cached for PodView {
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| {
            let [old, new] = replace(&mut held.pods, name, view);
            if let Some(old) = &old
                && let Some(members) = held.members.get_mut(&old.owner)
            {
                members.retain(|member| !Arc::ptr_eq(member, old));
                if members.is_empty() {
                    held.members.remove(&old.owner);
                }
            }
            if let Some(new) = &new {
                held.members.entry(new.owner.clone()).or_default().push(new.clone());
            }
            let Some(pod) = new.or(old) else { return Vec::new() };
            // A StatefulSet owns only pods that are named after it, which saves a search.
            let owns = |set: &&Arc<SetView>| pod.owner == set.uid;
            let by_name = name.rsplit_once('-').and_then(|(set, _)| held.set(SetKind::StatefulSet, set)).filter(owns);
            by_name.or_else(|| held.daemon_sets.values().find(owns)).cloned().map(Change::Set).into_iter().collect()
        })
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| &held.pods)
    }
}

impl Cached for Budget {
    fn put(_: &mut Cache, namespace: &str, _: &str, _: Option<Self>) -> Vec<Change> {
        vec![Change::Budget { namespace: namespace.to_owned() }]
    }

    fn names(_: &Cache) -> Vec<(&str, &str)> {
        Vec::new()
    }
}

impl Cached for Node {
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
