//! The slim views that the watches keep, and who is affected when one changes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::ApiError;
use super::resource::{PODS, POLICIES, Resource, STATEFUL_SETS};
use super::slim::{Budget, StatefulSet, View};
use crate::plan::{PodView, Policy, SetView, Workload};

#[derive(Default)]
pub struct Cache {
    namespaces: BTreeMap<String, Namespace>,
    /// By resource, and by namespace unless the watch covers all.
    feeds: BTreeMap<(&'static Resource, Option<String>), Health>,
}

#[derive(Clone, Debug, Default)]
pub struct Health {
    /// It has been listed in full at least once.
    pub filled: bool,
    pub listing: bool,
    pub error: Option<ApiError>,
    /// How many tries in a row have ended in that error.
    pub repeats: u32,
}

#[derive(Default)]
pub struct Namespace {
    policies: BTreeMap<String, Arc<Policy>>,
    sets: BTreeMap<String, Arc<SetView>>,
    pods: BTreeMap<String, Arc<PodView>>,
    /// Pods by their owner's UID.
    members: HashMap<String, Vec<Arc<PodView>>>,
}

/// What a watch event has touched.
#[derive(Clone, Debug)]
pub enum Change {
    /// The sets are those that it targeted before or targets now, if that has changed.
    Policy {
        namespace: String,
        name: String,
        sets: Vec<Arc<SetView>>,
    },
    Set(Arc<SetView>),
    Budget {
        namespace: String,
    },
    /// A list has ended, or a watch has failed or recovered.
    Everything,
}

/// An API server that is starting refuses everyone for a moment. Only a refusal that is repeated this often is RBAC's.
pub const LASTING_REFUSAL: u32 = 3;

const ESSENTIAL: [&Resource; 3] = [POLICIES, STATEFUL_SETS, PODS];

impl Cache {
    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.get(name)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Namespace> {
        self.namespaces.values()
    }

    pub fn health(&self, resource: &'static Resource, namespace: &str) -> Option<&Health> {
        self.feeds.get(&(resource, None)).or_else(|| self.feeds.get(&(resource, Some(namespace.to_owned()))))
    }

    pub fn has(&self, resource: &'static Resource, namespace: &str) -> bool {
        self.health(resource, namespace).is_some_and(|health| health.filled)
    }

    /// Whether decisions can be made for this namespace.
    pub fn covers(&self, namespace: &str) -> bool {
        ESSENTIAL.iter().all(|resource| self.has(resource, namespace))
    }

    pub fn denied(&self, namespace: &str) -> Option<String> {
        ESSENTIAL.iter().find_map(|resource| match self.health(resource, namespace)? {
            Health { error: Some(ApiError::Forbidden(access)), repeats: LASTING_REFUSAL.., .. } => Some(access.clone()),
            _ => None,
        })
    }

    /// The failure of any watch.
    pub fn error(&self) -> Option<&ApiError> {
        self.feeds.values().find_map(|health| health.error.as_ref())
    }

    pub fn filled(&self) -> bool {
        self.feeds.iter().all(|((resource, _), health)| health.filled || !ESSENTIAL.contains(resource))
    }

    pub(super) fn health_mut(&mut self, resource: &'static Resource, scope: Option<&str>) -> &mut Health {
        self.feeds.entry((resource, scope.map(str::to_owned))).or_default()
    }

    pub(super) fn put<T: Cached>(&mut self, namespace: &str, name: &str, view: Option<T>) -> Vec<Change> {
        if view.is_some() && !self.namespaces.contains_key(namespace) {
            self.namespaces.insert(namespace.to_owned(), Namespace::default());
        }
        let Some(held) = self.namespaces.get_mut(namespace) else { return Vec::new() };
        let changes = T::put(held, namespace, name, view);
        if held.policies.is_empty() && held.sets.is_empty() && held.pods.is_empty() {
            self.namespaces.remove(namespace);
        }
        changes
    }

    /// A relist tells nothing of what was deleted meanwhile, so that is dropped here.
    pub(super) fn sweep<T: Cached>(&mut self, scope: Option<&str>, listed: impl Fn(&str, &str) -> bool) {
        let mut gone: Vec<(String, String)> = Vec::new();
        for (namespace, held) in self.namespaces.iter().filter(|(name, _)| scope.is_none_or(|scope| scope == *name)) {
            let unlisted = T::names(held).into_iter().filter(|name| !listed(namespace, name));
            gone.extend(unlisted.map(|name| (namespace.clone(), name.clone())));
        }
        for (namespace, name) in gone {
            self.put::<T>(&namespace, &name, None);
        }
    }
}

impl Namespace {
    pub fn policy(&self, name: &str) -> Option<&Arc<Policy>> {
        self.policies.get(name)
    }

    pub fn shared_policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.policies.values()
    }

    pub fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.policies.values().map(Arc::as_ref)
    }

    pub fn set(&self, name: &str) -> Option<&Arc<SetView>> {
        self.sets.get(name)
    }

    pub fn sets(&self) -> impl Iterator<Item = &Arc<SetView>> {
        self.sets.values()
    }

    pub fn workload(&self, set: &Arc<SetView>) -> Workload {
        Workload { set: set.clone(), pods: self.members.get(&set.uid).cloned().unwrap_or_default() }
    }

    pub fn targets_of(&self, policy: &Policy) -> Vec<Arc<SetView>> {
        policy.spec.target_ref.iter().filter_map(|target| self.set(&target.name)).cloned().collect()
    }
}

pub trait Cached: View {
    fn put(held: &mut Namespace, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change>;
    fn names(held: &Namespace) -> Vec<&String>;
}

fn replace<T>(map: &mut BTreeMap<String, Arc<T>>, name: &str, view: Option<Arc<T>>) -> Option<Arc<T>> {
    match view {
        Some(view) => map.insert(name.to_owned(), view),
        None => map.remove(name),
    }
}

impl Cached for Policy {
    fn put(held: &mut Namespace, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        let new = view.map(Arc::new);
        let old = replace(&mut held.policies, name, new.clone());
        let same_spec = old.as_ref().map(|old| &old.spec) == new.as_ref().map(|new| &new.spec);
        let sets = old.iter().chain(&new).filter(|_| !same_spec).flat_map(|policy| held.targets_of(policy)).collect();
        vec![Change::Policy { namespace: namespace.to_owned(), name: name.to_owned(), sets }]
    }

    fn names(held: &Namespace) -> Vec<&String> {
        held.policies.keys().collect()
    }
}

impl Cached for StatefulSet {
    fn put(held: &mut Namespace, _: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        let new = view.map(|set| Arc::new(set.0));
        let old = replace(&mut held.sets, name, new.clone());
        old.into_iter().chain(new).map(Change::Set).collect()
    }

    fn names(held: &Namespace) -> Vec<&String> {
        held.sets.keys().collect()
    }
}

impl Cached for PodView {
    fn put(held: &mut Namespace, _: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        let new = view.map(Arc::new);
        let old = replace(&mut held.pods, name, new.clone());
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
        let owns = |set: &&Arc<SetView>| old.iter().chain(&new).any(|pod| pod.owner == set.uid);
        let by_name = name.rsplit_once('-').and_then(|(set, _)| held.set(set)).filter(owns);
        by_name.or_else(|| held.sets().find(owns)).cloned().map(Change::Set).into_iter().collect()
    }

    fn names(held: &Namespace) -> Vec<&String> {
        held.pods.keys().collect()
    }
}

impl Cached for Budget {
    fn put(_: &mut Namespace, namespace: &str, _: &str, _: Option<Self>) -> Vec<Change> {
        vec![Change::Budget { namespace: namespace.to_owned() }]
    }

    fn names(_: &Namespace) -> Vec<&String> {
        Vec::new()
    }
}
