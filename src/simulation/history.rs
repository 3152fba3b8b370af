//! The input of one simulated run.
//!
//! A [`History`] is a cluster to start from and a list of events. An [`Event`] is one thing that happens around the
//! operator: time passes, a workload changes, a person makes an [`Edit`], a [`Watch`] freezes, or a [`Request`] meets a
//! [`Fault`]. An event names its set and its pod by an index that wraps around, so every event fits every cluster.

use super::catalog::checkpoints::CheckpointSet;
use super::catalog::steps::StepSet;
use super::catalog::store::StoreKind;
use super::catalog::windows::WindowEntry;
use super::world::nodes::ZoneLabels;
use crate::api::{Mode, Order, Removal};

#[derive(Clone, Debug)]
pub struct History {
    pub targets: Targets,
    pub sets: Vec<InitialSet>,
    pub zones: ZoneLabels,
    /// These edits are made to the default policy before the first event.
    pub edits: Vec<Edit>,
    pub events: Vec<ScheduledEvent>,
    /// If true, an outdated pod that crash-loops does not recover when the faults stop.
    pub crash_loops_persist: bool,
    /// If true, a StatefulSet's controller reports whether it counts every pod as updated and available.
    pub controllers_count: bool,
    /// The store that runs in the pods. A history with one is judged by harm, and not by the rules.
    pub store: Option<StoreKind>,
}

/// What the main policy targets. A rival policy always names the first set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Targets {
    /// The policy names the first set, and must leave any other alone.
    FirstSet,
    Selector,
    DaemonSet,
}

/// A set as it is when the history begins.
#[derive(Clone, Debug)]
pub struct InitialSet {
    pub ordered_ready: bool,
    pub replicas: usize,
    pub first_ordinal: usize,
    /// The node of ordinal 0. Each further ordinal runs on the next node.
    pub first_node: usize,
    pub min_ready_seconds: i64,
    /// The pods start on [`Template::INITIAL`], so any other template begins a rollout.
    pub template: Template,
}

/// An event, the set that it happens to, and how far the operator gets afterwards.
#[derive(Clone, Debug)]
pub struct ScheduledEvent {
    pub event: Event,
    pub set: usize,
    /// How many requests the operator makes before the next event.
    pub requests: usize,
}

/// The state of a pod's containers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Ready,
    /// The pod runs, and its readiness probe fails.
    Unready,
    Crashing,
    /// The main container crash-loops while the sidecar runs.
    HalfCrashing,
    /// The sidecar crash-loops while the main container is ready.
    SidecarCrashing,
    Unschedulable,
    /// Its node has rebooted, and its containers are being created again.
    Rebooting,
    /// Every pod begins in this state.
    Creating,
}

/// A pod template.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Template {
    /// Tells apart templates whose pods behave alike.
    pub number: u8,
    /// The health that its pods have once they start.
    pub health: Health,
}

impl Template {
    pub const INITIAL: Self = Self::good(0);
    /// Its pods are Ready, and their members of a store never catch up.
    pub const NEVER_IN_STEP: Self = Self::good(7);

    /// Returns a template whose pods become Ready.
    pub const fn good(number: u8) -> Self {
        Self { number, health: Health::Ready }
    }
}

/// A value of the annotation `ondelete.dev/restart`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RestartValue {
    WholeTurn,
    SkipGates,
    Unknown,
}

/// A value of the annotation `ondelete.dev/hold`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HoldValue {
    Asked,
    Unknown,
}

/// One of the operator's watches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watch {
    Pods,
    Sets,
    Policies,
}

/// A kind of request that the operator sends to the API server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    /// A removal or its dry run, a correction of a set's status, or a change of the finalizer.
    Act,
    /// A write of the policy's status.
    Store,
    /// A live read.
    Read,
}

/// What goes wrong with one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The request has no effect.
    Fails,
    /// The request takes effect, and the operator sees an error.
    ReplyLost,
    /// A removal fails, and takes effect this many seconds later. Any other request just fails.
    LandsLate(i64),
    /// The request takes effect, and the operator crashes before it sees the reply.
    CrashAfter,
}

/// A change to the spec of the main policy.
#[derive(Clone, Copy, Debug)]
pub enum Edit {
    MaxUnavailable(i64),
    MaxUnavailablePercent(u8),
    Order(Order),
    Paused(bool),
    Mode(Mode),
    Partition(i32),
    MinReady(i32),
    BrokenAfter(&'static str),
    ReplaceUnready(bool),
    Removal(Removal),
    Steps(StepSet),
    /// Makes the spec invalid with a progress deadline of zero, or valid again.
    Invalid(bool),
    /// Each letter names a set.
    SetOrder(&'static str),
    /// Sets or clears `topologyKey`.
    Zones(bool),
    Checkpoints(CheckpointSet),
    Window(Option<WindowEntry>),
}

/// What happens to a node of a DaemonSet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeChange {
    Joins,
    /// The node is deleted, and its pod after it.
    Leaves,
    /// Its pod turns unready, and its kubelet starts and ends nothing.
    Dies,
    /// A dead node works again.
    Returns,
}

/// What happens to a replicated store. A member is named by an index that wraps around.
#[derive(Clone, Copy, Debug)]
pub enum StoreEvent {
    Elect(usize),
    /// The member falls behind for this many seconds, and its pod stays Ready.
    Lag(usize, i64),
    /// A node's drain evicts the member's pod, if the PodDisruptionBudget lets it.
    Evict(usize),
    /// The sidecar crash-loops in every pod.
    SidecarsCrash,
    /// While true, nobody wins an election.
    ElectionsFail(bool),
    /// From now on a hand-over fails, and takes effect this many seconds later.
    SlowHandOver(i64),
    /// The Secret that unseals a pod is created, or deleted.
    Secret(bool),
    /// While true, no member can leave the store.
    LeavingFails(bool),
}

/// How a drainer takes a refusal.
#[derive(Clone, Copy, Debug)]
pub enum DrainTool {
    /// It tries every five seconds for as long as it takes, as `kubectl drain` does.
    Patient,
    /// It tries at this interval, and gives up after so many seconds, as an autoscaler does.
    GivesUp { every: i64, after: i64 },
    /// It moves on, as the descheduler does.
    AsksOnce,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// This many seconds pass while nothing runs.
    Wait(i64),
    /// Everything runs for this many seconds.
    Run(i64),
    /// The set's controller acts, on the present spec or on the last one that it observed.
    Sync {
        observes: bool,
    },
    /// The kubelet starts or ends this pod.
    Kubelet(usize),
    /// The set gets a new template.
    Template(Template),
    /// The set goes back to its previous template.
    Revert,
    /// The set is scaled to this many replicas.
    Scale(usize),
    /// The health of this pod changes.
    SetHealth(usize, Health),
    /// A person deletes this pod.
    DeletePod(usize),
    /// A person sets this pod's restart annotation, or removes it.
    Restart(usize, Option<RestartValue>),
    /// A person sets this pod's hold annotation, or removes it.
    Hold(usize, Option<HoldValue>),
    /// While true, no pod finishes terminating.
    SlowTermination(bool),
    /// While true, a webhook gives new pods a wrong revision label.
    Mislabel(bool),
    /// The controller writes an earlier `currentRevision` back.
    UndoCorrection,
    /// A person edits the main policy.
    Edit(Edit),
    /// A second policy in this mode targets the first set, or is deleted.
    Rival(Option<Mode>),
    /// While true, a PodDisruptionBudget refuses every eviction.
    BudgetRefuses(bool),
    /// The watch stops delivering changes.
    Freeze(Watch),
    /// A frozen watch catches up once.
    Deliver(Watch),
    /// Every watch works again.
    Thaw,
    /// The next request of this kind meets the fault.
    Fault(Request, Fault),
    /// The operator restarts, and loses all that it had in memory.
    Crash,
    /// From now on just these steps fail.
    Failing(StepSet),
    /// From now on a step takes this many seconds.
    Latency(i64),
    /// This pod becomes the leader.
    Elect(usize),
    /// The main policy is deleted. Once it is gone, it is applied again.
    DeletePolicy,
    /// The set gains the label that the selector asks for, or loses it.
    Label(bool),
    /// Something happens to this node.
    Node(usize, NodeChange),
    /// A person runs `ondelete approve`.
    Approve,
    /// A person writes the annotation by hand, for the canary of a rollout that has yet to begin.
    ApproveAhead,
    /// The set is deleted with `--cascade=orphan`, or applied again.
    Orphan(bool),
    /// While true, every removal fails with an error.
    EvictionsFail(bool),
    Store(StoreEvent),
    /// A drainer begins to ask for this pod's eviction.
    Drain(usize, DrainTool),
    /// While true, the API server can't reach the operator's webhook.
    WebhookAway(bool),
    /// This pod's main container exits, and starts again at once.
    RestartContainer(usize),
    /// The set's Secret gets this content.
    Content(Template),
    /// The Secret goes back to its previous content.
    ContentBack,
    /// While true, the Secret does not exist.
    ContentMissing(bool),
}
