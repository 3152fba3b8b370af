//! The containers of a pod that is not Ready, and which of them does the pod's work.

use jiff::Timestamp;

use super::SetView;

/// As the pod's status lists them, init containers first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Containers {
    pub all: Vec<Container>,
    /// The one that `kubectl.kubernetes.io/default-container` names.
    pub default: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    pub name: String,
    pub kind: ContainerKind,
    pub ready: bool,
    pub state: ContainerState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ContainerKind {
    Regular,
    Init,
    /// An init container with `restartPolicy: Always`.
    NativeSidecar,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ContainerState {
    /// It is being created, or waits for the init containers.
    Starting,
    Running,
    /// An init container that has done its work.
    Completed,
    /// The kubelet has tried, as with an image that can't be pulled.
    CantStart {
        since: Timestamp,
    },
    /// It has exited, and is yet to be restarted.
    Exited {
        at: Option<Timestamp>,
        /// It has been restarted before, and its last run was no longer than a moment, as far as the status tells.
        loops: bool,
    },
}

/// The container that does a pod's work.
#[derive(Clone, Copy, Debug)]
pub struct MainContainer<'a> {
    pub container: &'a Container,
    /// The policy or the pod has named it, so it is no guess.
    pub named: bool,
}

impl Containers {
    fn find(&self, name: &str) -> Option<&Container> {
        self.all.iter().find(|container| container.name == name && container.kind != ContainerKind::Init)
    }

    fn regular(&self) -> impl Iterator<Item = &Container> {
        self.all.iter().filter(|container| container.kind == ContainerKind::Regular)
    }

    /// `in_spec` is the policy's `container`. The pod's own first may be an injected one, so the template says which
    /// is first.
    pub fn main(&self, set: &SetView, in_spec: Option<&str>) -> Option<MainContainer<'_>> {
        let mut names = in_spec.into_iter().chain(self.default.as_deref());
        if let Some(container) = names.find_map(|name| self.find(name)) {
            return Some(MainContainer { container, named: true });
        }
        let first = set.containers.first().and_then(|name| self.find(name));
        first.or_else(|| self.guess_in_an_old_pod(set)).map(|container| MainContainer { container, named: false })
    }

    /// The template's first container is new, or has a new name. In doubt, one that is ready may be the database.
    fn guess_in_an_old_pod(&self, set: &SetView) -> Option<&Container> {
        let unknown = || self.regular().filter(|container| !set.containers.contains(&container.name));
        let shared = || set.containers.iter().filter_map(|name| self.find(name));
        let mut candidates = unknown().chain(shared().take(1));
        candidates.find(|container| container.ready).or_else(|| unknown().next()).or_else(|| shared().next())
    }

    /// Whether any container runs that is not an injected or native sidecar.
    pub fn own_container_runs(&self, set: &SetView, in_spec: Option<&str>) -> bool {
        // If the pod lacks one of the template's, any other may be that one under its old name.
        let has_all = set.containers.iter().all(|name| self.find(name).is_some());
        let main = self.main(set, in_spec).map(|main| &main.container.name);
        let is_own = |container: &Container| match container.kind {
            _ if main == Some(&container.name) => true,
            ContainerKind::Init => true,
            ContainerKind::Regular => !has_all || set.containers.is_empty() || set.containers.contains(&container.name),
            ContainerKind::NativeSidecar => false,
        };
        self.all.iter().any(|container| container.state == ContainerState::Running && is_own(container))
    }
}

/// Tells one run of each running container from the next. Every pod in the cache has this, so it is one string.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Runs(pub Box<str>);

impl Runs {
    /// Takes each container's name, and any text without spaces that changes when it starts again. The container that
    /// `kubectl.kubernetes.io/default-container` names is marked with a star, whether it runs or not.
    pub fn of<'r>(running: impl Iterator<Item = (&'r str, String)>, default: Option<&str>) -> Self {
        let mut entries: Vec<String> = running.map(|(name, run)| format!("{name}={run}")).collect();
        entries.extend(default.map(|name| format!("*={name}")));
        Self(entries.join(" ").into())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.split(' ').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    /// The run of the main container. `known` is that container, which is only known of a pod that is not Ready.
    pub fn of_main(&self, known: Option<MainContainer>, set: &SetView, in_spec: Option<&str>) -> Option<&str> {
        if let Some(main) = known {
            return self.get(&main.container.name);
        }
        let first = self.0.split_once('=').map(|(name, _)| name);
        let names = [in_spec, self.get("*"), set.containers.first().map(String::as_str), first];
        names.into_iter().flatten().find_map(|name| self.get(name))
    }
}

#[cfg(test)]
impl Container {
    /// A regular container that is ready, or else in this state.
    pub fn regular(name: &str, state: Option<ContainerState>) -> Self {
        let ready = state.is_none();
        Self { name: name.into(), kind: ContainerKind::Regular, ready, state: state.unwrap_or(ContainerState::Running) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DOWN: Option<ContainerState> = Some(ContainerState::Exited { at: None, loops: true });

    fn pod(containers: &[(&str, Option<ContainerState>)]) -> Containers {
        let all = containers.iter().map(|(name, state)| Container::regular(name, *state)).collect();
        Containers { all, default: None }
    }

    fn template(names: &[&str]) -> SetView {
        SetView { containers: names.iter().map(|name| name.to_string()).collect(), ..SetView::default() }
    }

    fn main_of(pod: &Containers, names: &[&str], in_spec: Option<&str>) -> (String, bool) {
        let main = pod.main(&template(names), in_spec).unwrap();
        (main.container.name.clone(), main.named)
    }

    #[test]
    fn the_policy_names_the_main_container_before_the_pod_and_the_template() {
        let mut pod = pod(&[("proxy", None), ("log", None), ("db", DOWN), ("backup", None)]);
        let names = ["log", "db", "backup"];
        assert_eq!(main_of(&pod, &names, None), ("log".into(), false));
        assert_eq!(main_of(&pod, &names, Some("typo")), ("log".into(), false));
        pod.default = Some("backup".into());
        assert_eq!(main_of(&pod, &names, None), ("backup".into(), true));
        assert_eq!(main_of(&pod, &names, Some("db")), ("db".into(), true));
    }

    #[test]
    fn a_database_that_the_new_template_renames_still_counts_as_serving() {
        let pod = pod(&[("redis", None), ("exporter", DOWN)]);
        assert_eq!(main_of(&pod, &["valkey", "exporter"], None).0, "redis");
        assert!(pod.own_container_runs(&template(&["exporter", "valkey"]), None));
    }

    #[test]
    fn a_container_that_a_patch_puts_first_is_not_the_main_one_of_an_old_pod() {
        let pod = pod(&[("db", DOWN), ("exporter", None)]);
        assert_eq!(main_of(&pod, &["added", "db", "exporter"], None).0, "db");
    }

    #[test]
    fn injected_and_native_sidecars_are_not_the_pods_own() {
        let mut pod = pod(&[("proxy", None), ("native", None), ("db", DOWN)]);
        pod.all[1].kind = ContainerKind::NativeSidecar;
        assert!(!pod.own_container_runs(&template(&["db"]), None));
        assert!(pod.own_container_runs(&template(&["db"]), Some("proxy")));
        pod.all[1].kind = ContainerKind::Init;
        assert!(pod.own_container_runs(&template(&["db"]), None));
    }
}
