//! What can happen, and how often. Each choice shrinks towards its first alternative.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::recipe::{GATE, Pick};
use crate::api::{Mode, Order, Removal};

#[derive(Clone, Debug)]
pub struct History {
    /// The policies target the first. Any other is a bystander.
    pub sets: Vec<SetShape>,
    /// Made to the default policy before the first step.
    pub edits: Vec<Edit>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct SetShape {
    pub ordered_ready: bool,
    pub replicas: usize,
    pub first_ordinal: usize,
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
}

fn templates() -> impl Strategy<Value = Template> {
    use Health::*;
    let bad = select(&[Crashing, HalfCrashing, Unready, Unschedulable][..]);
    prop_oneof![3 => (0..4u8).prop_map(|number| Template(number, Ready)), 2 => bad.prop_map(|fate| Template(0, fate))]
}

fn edits() -> impl Strategy<Value = Edit> {
    const EDITS: &[Edit] = &[
        Edit::MaxUnavailable(1),
        Edit::MaxUnavailable(2),
        Edit::MaxUnavailable(2),
        Edit::MaxUnavailable(3),
        Edit::Percent(50),
        Edit::Percent(100),
        Edit::Order(Order::Ascending),
        Edit::Order(Order::Ascending),
        Edit::Order(Order::Descending),
        Edit::Paused(true),
        Edit::Paused(false),
        Edit::Mode(Mode::Manage),
        Edit::Mode(Mode::StatusOnly),
        Edit::Mode(Mode::Observe),
        Edit::Partition(0),
        Edit::Partition(1),
        Edit::Partition(2),
        Edit::MinReady(0),
        Edit::MinReady(5),
        Edit::BrokenAfter("0s"),
        Edit::BrokenAfter("3s"),
        Edit::BrokenAfter("3s"),
        Edit::ReplaceUnready(true),
        Edit::ReplaceUnready(false),
        Edit::Removal(Removal::Delete),
        Edit::Removal(Removal::Evict),
    ];
    select(EDITS)
}

fn events() -> impl Strategy<Value = Event> {
    use Health::*;
    let pod = || 0..5usize;
    let watch = || select(&[Watch::Pods, Watch::Sets, Watch::Policies][..]);
    let request = select(&[Request::Act, Request::Act, Request::Store, Request::Read][..]);
    let fault =
        select(&[Fault::Fails, Fault::ReplyLost, Fault::LandsLate(2), Fault::LandsLate(10), Fault::CrashAfter][..]);
    let health = select(&[Ready, Unready, Crashing, HalfCrashing][..]);
    let rival = select(&[None, None, Some(Mode::Manage), Some(Mode::StatusOnly), Some(Mode::Observe)][..]);
    let progress = prop_oneof![
        2 => select(&[1, 1, 4, 6, 31][..]).prop_map(Event::Wait),
        3 => select(&[1, 2, 4, 8][..]).prop_map(Event::Run),
        2 => select(&[true, true, false][..]).prop_map(|observes| Event::Sync { observes }),
        1 => pod().prop_map(Event::Kubelet),
    ];
    let workload = prop_oneof![
        4 => templates().prop_map(Event::Template),
        2 => Just(Event::Revert),
        2 => (0..6usize).prop_map(Event::Scale),
        5 => (pod(), health).prop_map(|(pod, health)| Event::Turn(pod, health)),
        2 => pod().prop_map(Event::HandDelete),
        1 => any::<bool>().prop_map(Event::SlowTermination),
        1 => any::<bool>().prop_map(Event::Mislabel),
        1 => Just(Event::UndoCorrection),
    ];
    let people = prop_oneof![
        3 => edits().prop_map(Event::Edit),
        1 => rival.prop_map(Event::Rival),
        1 => any::<bool>().prop_map(Event::BudgetRefuses),
    ];
    let faults = prop_oneof![
        5 => (request, fault).prop_map(|(request, fault)| Event::Fault(request, fault)),
        2 => watch().prop_map(Event::Freeze),
        1 => watch().prop_map(Event::Deliver),
        1 => Just(Event::Thaw),
        1 => Just(Event::Crash),
    ];
    prop_oneof![3 => progress, 3 => workload, 2 => people, 3 => faults]
}

fn picks() -> impl Strategy<Value = Pick> {
    proptest::bits::u16::ANY.prop_map(Pick)
}

/// What matters only to a policy with steps.
fn step_events() -> impl Strategy<Value = Event> {
    let few = prop_oneof![
        1 => Just(Pick(0)),
        2 => Just(Pick::only(GATE)),
        4 => (0..16u16, 0..16u16).prop_map(|(one, other)| Pick(1 << one | 1 << other)),
    ];
    prop_oneof![
        6 => select(&[1, 2, 4, 8][..]).prop_map(Event::Run),
        4 => few.prop_map(Event::Failing),
        3 => select(&[0, 1, 3, 8][..]).prop_map(Event::Latency),
        2 => (0..5usize).prop_map(Event::Elect),
        1 => picks().prop_map(|pick| Event::Edit(Edit::Steps(pick))),
        1 => any::<bool>().prop_map(|invalid| Event::Edit(Edit::Invalid(invalid))),
        1 => any::<bool>().prop_map(|paused| Event::Edit(Edit::Paused(paused))),
        1 => Just(Event::DeletePolicy),
        2 => Just(Event::Crash),
    ]
}

fn steps(events: impl Strategy<Value = Event>) -> impl Strategy<Value = Vec<Step>> {
    vec((events, 0..2usize, 0..6usize).prop_map(|(event, set, requests)| Step { event, set, requests }), 0..30)
}

pub fn histories(ordered_ready: bool) -> impl Strategy<Value = History> {
    let set = move || {
        (1..5usize, select(&[0, 0, 8][..]), select(&[0, 0, 0, 3][..]), templates()).prop_map(
            move |(replicas, first_ordinal, min_ready_seconds, template)| SetShape {
                ordered_ready,
                replicas,
                first_ordinal,
                min_ready_seconds,
                template,
            },
        )
    };
    let sets = prop_oneof![19 => vec(set(), 1), 1 => vec(set(), 2)];
    let bare = steps(events()).prop_map(|steps| (None, steps));
    let with_steps = (picks().prop_map(Some), steps(prop_oneof![events(), step_events()]));
    (sets, vec(edits(), 0..3), prop_oneof![3 => bare, 1 => with_steps]).prop_map(|(sets, mut edits, (pick, steps))| {
        edits.extend(pick.map(Edit::Steps));
        History { sets, edits, steps }
    })
}
