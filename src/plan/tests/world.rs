//! A cluster in miniature: sets, pods, a policy, the reconciler's observations and a clock.

use serde_json::Value;

use super::*;
use crate::api::PolicySpec;

/// At one moment. More is a hot loop.
const MOST_PLANS: usize = 40;

pub const CRASH: &str = "has a container in CrashLoopBackOff";
pub const NO_IMAGE: &str = "has a container in ImagePullBackOff";
pub const NO_NODE: &str = "can't be scheduled: 0/3 nodes are available";
pub const BUDGET: &str = "The disruption budget quorum needs 3 healthy pods";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Ready,
    /// It runs, and its probe fails.
    Unready,
    /// Both its containers crash-loop.
    Crashing,
    /// Its main container crash-loops while its sidecar runs.
    HalfCrashing,
    /// Its sidecar crash-loops while its main container is ready.
    SidecarCrashing,
    /// Its containers are being created, as after a reboot of its node.
    Creating,
    PullFailing,
    Unschedulable,
    /// And still Ready.
    Terminating,
}

/// What a slot holds: a pod of revision `a`, one of revision `b`, or nothing.
#[derive(Clone, Copy, Debug)]
pub enum Content {
    Old(State),
    New(State),
    Empty,
}

#[derive(Clone, Default)]
pub struct World {
    pub sets: Vec<SetView>,
    /// The set that ordinals are about.
    pub focus: usize,
    pub pods: Vec<PodView>,
    pub nodes: Nodes,
    pub policy: Policy,
    pub neighbours: Vec<Policy>,
    pub denied: Option<String>,
    pub limits: Limits,
    /// What a live read finds for each set, if the policy follows that. Each plan has such a read.
    pub config: Vec<SetReading>,
    pub notifies: bool,
    pub observations: Observations,
    pub app: Application,
    pub now: Timestamp,
    /// How the API server fails removals, dry or not.
    pub removal_failure: Option<RemovalOutcome>,
    /// Removals get a 500, though their dry runs pass.
    pub evictions_fail: bool,
    /// Whether a disruption budget refuses evictions.
    pub budget_refuses: bool,
    pub correction_failure: Option<Refusal>,
    pub failed_create: Option<String>,
    /// The ordinal of every pod that was removed.
    pub removed: Vec<usize>,
    pub corrections: usize,
    pub status_writes: usize,
    pub milestones: Vec<Milestone>,
    pods_created: usize,
    /// The status that the last plan began with.
    stored_before: PolicyStatus,
}

/// Arranging. Whatever takes an ordinal is about the set in focus.
impl World {
    /// The Parallel set `db`, going from revision `a` to `b`. Its pods have been as they are for an hour.
    pub fn of(contents: &[Content]) -> Self {
        let set = SetView {
            namespace: "shop".into(),
            name: "db".into(),
            uid: "db-uid".into(),
            generation: 1,
            observed_generation: 1,
            strategy: "OnDelete".into(),
            replicas: contents.len(),
            current_revision: "a".into(),
            update_revision: "b".into(),
            containers: ["db".into(), "exporter".into()].into(),
            ..Default::default()
        };
        let policy = Policy {
            name: "db".into(),
            uid: "policy-uid".into(),
            generation: 1,
            ..Policy::implied(&set, Mode::Manage)
        };
        let mut world =
            Self { sets: vec![set], policy, now: "2030-01-01T00:00:00Z".parse().unwrap(), ..Default::default() };
        for (ordinal, content) in contents.iter().enumerate() {
            match *content {
                Old(state) => world.create(ordinal, "a", state),
                New(state) => world.create(ordinal, "b", state),
                Empty => {}
            }
        }
        world.pass(3600);
        world
    }

    pub fn outdated(replicas: usize) -> Self {
        Self::of(&vec![Old(Ready); replicas])
    }

    pub fn up_to_date(replicas: usize) -> Self {
        let mut world = Self::of(&vec![New(Ready); replicas]);
        world.set().current_revision = "b".into();
        world
    }

    pub fn ordered(mut self) -> Self {
        self.set().ordered_ready = true;
        self
    }

    pub fn with(mut self, fields: Value) -> Self {
        self.edit(fields);
        self
    }

    /// Changes fields of the policy's spec, named as in YAML.
    pub fn edit(&mut self, fields: Value) {
        let mut spec = json!(self.policy.spec);
        let fields = fields.as_object().unwrap();
        spec.as_object_mut().unwrap().extend(fields.clone());
        self.policy.spec = serde_json::from_value::<PolicySpec>(spec).unwrap();
        self.policy.generation += 1;
        let stored = json!(self.policy.spec);
        assert!(fields.iter().all(|(name, value)| stored[name] == *value), "the spec has dropped one of {fields:?}");
    }

    pub fn add_neighbour(&mut self, name: &str, mode: Mode) {
        self.neighbours.push(Policy {
            name: name.into(),
            uid: format!("{name}-uid"),
            ..Policy::implied(&self.sets[0], mode)
        });
    }

    pub fn set(&mut self) -> &mut SetView {
        &mut self.sets[self.focus]
    }

    /// A new template, which the StatefulSet controller has seen.
    pub fn template(&mut self, revision: &str) {
        let set = self.set();
        set.generation += 1;
        set.observed_generation = set.generation;
        set.update_revision = revision.into();
    }

    fn name(&self, ordinal: usize) -> String {
        format!("{}-{ordinal}", self.sets[self.focus].name)
    }

    pub fn pod(&mut self, ordinal: usize) -> &mut PodView {
        let name = self.name(ordinal);
        self.pods.iter_mut().find(|pod| pod.name == name).expect("a pod in the slot")
    }

    pub fn vanish(&mut self, ordinal: usize) {
        let name = self.name(ordinal);
        self.pods.retain(|pod| pod.name != name);
    }

    /// A new pod takes the place of whatever the slot holds.
    pub fn create(&mut self, ordinal: usize, revision: &str, state: State) {
        self.vanish(ordinal);
        self.pods_created += 1;
        self.pods.push(PodView {
            name: self.name(ordinal),
            uid: format!("pod-{}", self.pods_created),
            owner: self.sets[self.focus].uid.clone(),
            node: if state == Unschedulable { String::new() } else { format!("node-{ordinal}") },
            revision: revision.into(),
            created: Time::rounded(self.now).0,
            started: (state != Unschedulable).then_some(Time::rounded(self.now).0),
            ready_changed: Time::rounded(self.now).0,
            ..Default::default()
        });
        self.turn(ordinal, state);
    }

    /// As the StatefulSet controller does, from the update revision.
    pub fn recreate(&mut self, ordinal: usize, state: State) {
        let revision = self.sets[self.focus].update_revision.clone();
        self.create(ordinal, &revision, state);
    }

    pub fn turn(&mut self, ordinal: usize, state: State) {
        let now = Time::rounded(self.now).0;
        let pod = self.pod(ordinal);
        let ready = matches!(state, Ready | Terminating);
        if pod.ready != ready {
            pod.ready = ready;
            pod.ready_changed = now;
        }
        pod.launched = !matches!(state, PullFailing | Unschedulable | Creating);
        pod.terminating = state == Terminating;
        pod.trouble = match state {
            Crashing | HalfCrashing | SidecarCrashing => Some(CRASH.into()),
            PullFailing => Some(NO_IMAGE.into()),
            Unschedulable => Some(NO_NODE.into()),
            Creating => Some(NOT_STARTED.into()),
            Ready | Unready | Terminating => None,
        };
        let exited = Some(ContainerState::Exited { at: Some(now), loops: true });
        let no_image = Some(ContainerState::CantStart { since: now });
        let starting = Some(ContainerState::Starting);
        let states = match state {
            Ready | Terminating | Unschedulable => None,
            Unready => Some([Some(ContainerState::Running), None]),
            Crashing => Some([exited, exited]),
            HalfCrashing => Some([exited, None]),
            SidecarCrashing => Some([None, exited]),
            PullFailing => Some([no_image, no_image]),
            Creating => Some([starting, starting]),
        };
        pod.containers = states.map(|[main, sidecar]| {
            let all = vec![Container::regular("db", main), Container::regular("exporter", sidecar)];
            Box::new(Containers { all, default: None })
        });
    }

    pub fn pass(&mut self, count: i64) {
        self.observations.sightings.note(&self.snapshot(), self.now);
        self.now += seconds(count);
    }

    pub fn restart_operator(&mut self) {
        self.observations = Observations::default();
        self.app.unanswered.clear();
    }

    /// Runs until a removal is on record, and dies before it is sent.
    pub fn crash_before_a_removal(&mut self) {
        for _ in 0..MOST_PLANS {
            let plan = self.plan();
            if plan.removals().next().is_some() {
                self.store(&plan);
                return self.restart_operator();
            }
            self.step();
        }
        panic!("no removal is planned");
    }
}

/// Carrying plans out.
impl World {
    pub fn snapshot(&self) -> Snapshot {
        let workload = |set: &SetView| Workload {
            set: Arc::new(set.clone()),
            pods: self.pods.iter().cloned().map(Arc::new).collect(),
        };
        let workloads = self.sets.iter().filter(|set| self.policy.follows(set)).map(workload).collect();
        let compiled = self.policy.compile(Capabilities::ALL);
        let neighbours = self.neighbours.iter().chain([&self.policy]);
        let mut snapshot = Snapshot::new(Arc::new(self.policy.clone()), compiled, workloads, neighbours);
        let sets_of_pods = self.pods.iter().filter_map(|pod| pod.name.rsplit_once('-'));
        snapshot.sets_with_pods = sets_of_pods.map(|(set, _)| set.to_owned()).collect();
        snapshot.denied.clone_from(&self.denied);
        snapshot.limits = self.limits.clone();
        let reading = ConfigReading { sent_at: self.now, received_at: self.now, sets: self.config.clone() };
        snapshot.config = self.policy.follows_config().then(|| Arc::new(reading));
        snapshot.notifies = self.notifies;
        snapshot.nodes = Arc::new(self.nodes.clone());
        snapshot
    }

    /// Plans, and checks what must hold of every plan.
    pub fn plan(&self) -> Plan {
        let plan = plan(&self.snapshot(), &self.observations, self.now);
        let holding = [READY, RECONCILING, STALLED].into_iter().filter(|kind| plan.status.holds(kind));
        assert_eq!(holding.count(), 1, "exactly one condition holds: {:#?}", plan.status.conditions);
        assert_eq!(plan.status.observed_generation, Some(self.policy.generation));
        for removal in plan.removals() {
            assert!(plan.status.turns.iter().any(|turn| turn.pod_uid == removal.pod.uid), "a removal is not on record");
        }
        plan
    }

    /// Stores the status, through JSON as the API server does.
    pub fn store(&mut self, plan: &Plan) {
        self.status_writes += usize::from(plan.status != self.policy.status);
        self.stored_before = self.policy.status.clone();
        self.policy.status = serde_json::from_value(json!(plan.status)).unwrap();
        self.milestones.extend(plan.milestones.iter().cloned());
    }

    pub fn act(&mut self, action: &Action) {
        match action {
            Action::Remove(removal) => {
                let error = self.evictions_fail.then(|| RemovalOutcome::Uncertain("status 500".into()));
                let outcome = self.failure_of(removal).or(error).unwrap_or(RemovalOutcome::Removed);
                if outcome == RemovalOutcome::Removed {
                    self.pods.iter_mut().find(|pod| pod.uid == removal.pod.uid).unwrap().terminating = true;
                    self.removed.push(ordinal(&removal.pod));
                    self.app.log.push(format!("remove {}", removal.pod.name));
                }
                self.observations.note_removal(&self.stored_before, &removal.pod.uid, outcome, self.now);
            }
            Action::DryRunRemoval(removal) => {
                let outcome = self.failure_of(removal).unwrap_or(RemovalOutcome::Allowed);
                self.app.log.push(format!("dry run {}", removal.pod.name));
                self.observations.note_removal(&self.stored_before, &removal.pod.uid, outcome, self.now);
            }
            Action::Correct(read) => match self.correction_failure.clone() {
                Some(refusal) => _ = record(&mut self.observations.corrections, &read.uid, refusal, self.now),
                None => {
                    let set = self.sets.iter_mut().find(|set| set.uid == read.uid).unwrap();
                    set.current_revision.clone_from(&read.update_revision);
                    self.corrections += 1;
                    self.app.log.push("correct".into());
                }
            },
            Action::DryRunStatus(status) => self.observations.note_refused_status(status.as_ref().clone(), self.now),
            Action::SetSkips(skips) => self.policy.skips.clone_from(skips),
            Action::ForgetDrains(over) => self.policy.drains.retain(|drain| !over.contains(drain)),
            Action::RunStep(request) => self.ask(request),
            Action::SetFinalizer { held } => self.set_finalizer(*held),
            Action::ReadCreateFailure(set) => {
                record(&mut self.observations.create_failures, &set.uid, self.failed_create.clone(), self.now);
            }
        }
    }

    fn failure_of(&self, removal: &PodRemoval) -> Option<RemovalOutcome> {
        let refused = self.budget_refuses && removal.by == Removal::Evict;
        self.removal_failure.clone().or(refused.then(|| RemovalOutcome::Refused(Refusal::Other(BUDGET.into()))))
    }

    /// One plan, carried out.
    pub fn step(&mut self) -> Plan {
        self.observations.retain(&self.snapshot().workloads);
        self.observations.sightings.note(&self.snapshot(), self.now);
        let plan = self.plan();
        self.observations.keep_only(&plan.wanted);
        self.store(&plan);
        plan.actions.iter().for_each(|action| self.act(action));
        plan
    }

    /// Steps until nothing is left to do at this moment, and checks that a further plan would write nothing.
    #[track_caller]
    pub fn settle(&mut self) -> Plan {
        for _ in 0..MOST_PLANS {
            let plan = self.step();
            if plan.actions.is_empty() && plan.wake_at.is_none_or(|moment| moment > self.now) {
                let again = self.plan();
                assert_eq!(
                    (&again.status, again.actions, again.milestones),
                    (&plan.status, vec![], vec![]),
                    "not at rest"
                );
                return plan;
            }
        }
        panic!("the planner does not come to rest");
    }

    /// Lets time pass, and plans only when a plan has asked for it.
    #[track_caller]
    pub fn wait(&mut self, count: i64) -> Plan {
        let end = self.now + seconds(count);
        loop {
            let plan = self.settle();
            let Some(moment) = plan.wake_at.filter(|moment| *moment <= end) else {
                self.now = end;
                return plan;
            };
            self.now = moment;
        }
    }

    /// Brings every removed pod back Ready until no more go. Returns the ordinals that were down together.
    #[track_caller]
    pub fn roll(&mut self) -> Vec<Vec<usize>> {
        let mut waves = Vec::new();
        loop {
            self.settle();
            let wave: Vec<usize> = self.pods.iter().filter(|pod| pod.terminating).map(ordinal).collect();
            if wave.is_empty() {
                return waves;
            }
            assert!(waves.len() < 100, "the rollout does not end");
            wave.iter().for_each(|ordinal| self.recreate(*ordinal, Ready));
            waves.push(wave);
        }
    }
}
