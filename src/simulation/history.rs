//! What can happen.

use super::recipe::Pick;
use super::timetable::{CheckpointPick, Opening};
use super::world::nodes::Zones;
use crate::api::{Mode, Order, Removal};

#[derive(Clone, Debug)]
pub struct History {
    pub targets: Targets,
    pub sets: Vec<SetShape>,
    pub zones: Zones,
    /// Made to the default policy before the first step.
    pub edits: Vec<Edit>,
    pub steps: Vec<Step>,
    /// An outdated pod that crash-loops does not recover when the faults stop.
    pub crashes_last: bool,
}

/// What the policy is about. Its rival always names the first set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Targets {
    /// Any other is a bystander.
    FirstSet,
    Selector,
    DaemonSet,
}

#[derive(Clone, Debug)]
pub struct SetShape {
    pub ordered_ready: bool,
    pub replicas: usize,
    pub first_ordinal: usize,
    pub first_node: usize,
    pub min_ready_seconds: i64,
    /// Its pods start on the first good template, so any other begins a rollout.
    pub template: Template,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub event: Event,
    /// Like each choice of a pod, this wraps around.
    pub set: usize,
    /// How many requests the operator makes before the next event.
    pub requests: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Ready,
    /// It runs, and its probe fails.
    Unready,
    Crashing,
    /// One container crash-loops while another runs.
    HalfCrashing,
    Unschedulable,
    /// As every pod begins.
    Creating,
}

/// A number that tells templates apart, and what becomes of the pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Template(pub u8, pub Health);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watch {
    Pods,
    Sets,
    Policies,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Act,
    Store,
    Read,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Fails,
    ReplyLost,
    /// A removal fails, and lands this many seconds later. Any other request just fails.
    LandsLate(i64),
    CrashAfter,
}

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    MaxUnavailable(i64),
    Percent(u8),
    Order(Order),
    Paused(bool),
    Mode(Mode),
    Partition(i32),
    MinReady(i32),
    BrokenAfter(&'static str),
    ReplaceUnready(bool),
    Removal(Removal),
    Steps(Pick),
    Invalid(bool),
    /// Each letter names a set.
    SetOrder(&'static str),
    Zones(bool),
    Checkpoints(CheckpointPick),
    Window(Option<Opening>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeChange {
    Joins,
    /// It is deleted, and its pod after it.
    Leaves,
    /// Its pod turns unready, and its kubelet starts and ends nothing.
    Dies,
    Returns,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// Time passes while nothing runs.
    Wait(i64),
    /// Everything runs, for this many seconds.
    Run(i64),
    /// The controller acts, on the present spec or on the last that it saw.
    Sync {
        observes: bool,
    },
    /// The kubelet starts or ends one pod.
    Kubelet(usize),
    Template(Template),
    /// Back to the template before this one.
    Revert,
    Scale(usize),
    Turn(usize, Health),
    HandDelete(usize),
    /// While true, no pod finishes terminating.
    SlowTermination(bool),
    /// While true, a webhook gives new pods a wrong revision label.
    Mislabel(bool),
    /// The controller writes an earlier `currentRevision` back.
    UndoCorrection,
    Edit(Edit),
    Rival(Option<Mode>),
    BudgetRefuses(bool),
    Freeze(Watch),
    /// A frozen watch catches up once.
    Deliver(Watch),
    Thaw,
    /// Strikes the next request of this kind.
    Fault(Request, Fault),
    Crash,
    /// From now on just these steps fail.
    Failing(Pick),
    /// From now on an answer takes this many seconds.
    Latency(i64),
    /// This pod takes the lead.
    Elect(usize),
    /// Once it is gone, it is applied again.
    DeletePolicy,
    /// The set gains the label that the selector asks for, or loses it.
    Label(bool),
    Node(usize, NodeChange),
    /// As `ondelete approve` does.
    Approve,
    /// The annotation is written by hand, for the canary of a rollout that has yet to begin.
    ApproveAhead,
}
