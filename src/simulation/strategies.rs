//! How often each thing happens. Each choice shrinks towards its first alternative.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::history::*;
use super::recipe::{GATE, LEADER, Pick, SET_GATE, ZONE_GATE};
use super::timetable::{CHECKPOINTS, CheckpointPick, OPENINGS};
use super::world::nodes::{NODES, Zones};
use crate::api::{Mode, Order, Removal};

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
    proptest::bits::u32::between(0, 18).prop_map(Pick)
}

/// What matters only to a policy with steps.
fn step_events() -> impl Strategy<Value = Event> {
    let few = prop_oneof![
        1 => Just(Pick(0)),
        4 => select(&[GATE, GATE, SET_GATE, LEADER, LEADER][..]).prop_map(Pick::only),
        4 => (0..18u32, 0..18u32).prop_map(|(one, other)| Pick(1 << one | 1 << other)),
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

fn steps(events: impl Strategy<Value = Event>, most: usize) -> impl Strategy<Value = Vec<Step>> {
    vec((events, 0..6usize, 0..6usize).prop_map(|(event, set, requests)| Step { event, set, requests }), 0..most)
}

fn set(
    ordered_ready: impl Strategy<Value = bool>,
    replicas: std::ops::Range<usize>,
) -> impl Strategy<Value = SetShape> {
    (ordered_ready, replicas, select(&[0, 0, 8][..]), 0..NODES, select(&[0, 0, 0, 3][..]), templates()).prop_map(
        |(ordered_ready, replicas, first_ordinal, first_node, min_ready_seconds, template)| SetShape {
            ordered_ready,
            replicas,
            first_ordinal,
            first_node,
            min_ready_seconds,
            template,
        },
    )
}

/// One StatefulSet, under a policy with none of the features of larger rollouts.
pub fn single_sets(ordered_ready: bool) -> impl Strategy<Value = History> {
    let set = move || set(Just(ordered_ready), 1..5);
    let sets = prop_oneof![19 => vec(set(), 1), 1 => vec(set(), 2)];
    let bare = steps(events(), 30).prop_map(|steps| (None, steps));
    let with_steps = (picks().prop_map(Some), steps(prop_oneof![events(), step_events()], 30));
    (sets, vec(edits(), 0..3), prop_oneof![3 => bare, 1 => with_steps]).prop_map(|(sets, mut edits, (pick, steps))| {
        edits.extend(pick.map(Edit::Steps));
        History { targets: Targets::FirstSet, sets, zones: Zones::default(), edits, steps, crashes_last: false }
    })
}

fn checkpoints() -> impl Strategy<Value = Edit> {
    let bits = |picked: Vec<usize>| picked.iter().fold(0, |bits, checkpoint| bits | 1 << checkpoint);
    vec(0..CHECKPOINTS.len(), 0..4).prop_map(move |picked| Edit::Checkpoints(CheckpointPick(bits(picked))))
}

fn windows() -> impl Strategy<Value = Edit> {
    proptest::option::weighted(0.2, select(&OPENINGS[..])).prop_map(Edit::Window)
}

fn set_orders() -> impl Strategy<Value = Edit> {
    select(&["", "b", "cb", "zca"][..]).prop_map(Edit::SetOrder)
}

fn zonings() -> impl Strategy<Value = Edit> {
    proptest::bool::weighted(0.6).prop_map(Edit::Zones)
}

/// Few hooks, since each costs time, and often the role and the gates, which bear on sets and zones.
fn light_picks() -> impl Strategy<Value = Pick> {
    let weighty = [LEADER, SET_GATE, ZONE_GATE].iter().fold(0, |bits, name| bits | Pick::only(name).0);
    (picks(), picks()).prop_map(move |(one, other)| Pick(one.0 & (other.0 | weighty)))
}

/// `own` are the events that only these targets know.
fn larger(
    targets: Targets,
    sets: impl Strategy<Value = Vec<SetShape>>,
    own: BoxedStrategy<Event>,
) -> impl Strategy<Value = History> {
    let any_event = move || {
        prop_oneof![
            3 => select(&[2, 4, 8][..]).prop_map(Event::Run),
            8 => events(),
            2 => (0..5usize, select(&[Health::Crashing, Health::HalfCrashing][..])).prop_map(|(pod, to)| Event::Turn(pod, to)),
            1 => prop_oneof![Just(Event::Revert), (0..5usize).prop_map(Event::HandDelete)],
            2 => own.clone(),
            2 => select(&[Event::Approve, Event::Approve, Event::Approve, Event::ApproveAhead][..]),
            1 => prop_oneof![checkpoints(), windows(), set_orders(), zonings()].prop_map(Event::Edit),
        ]
    };
    let failing_gate = select(&[GATE, SET_GATE, ZONE_GATE][..]).prop_map(|gate| Event::Failing(Pick::only(gate)));
    let bare = steps(any_event(), 24).prop_map(|steps| (None, steps));
    let with_steps =
        (light_picks().prop_map(Some), steps(prop_oneof![6 => any_event(), 3 => step_events(), 1 => failing_gate], 24));
    let zones = proptest::array::uniform6(select(&[Some('x'), Some('x'), Some('y'), Some('y'), Some('z'), None][..]));
    let budget = select(&[1, 2, 3][..]).prop_map(Edit::MaxUnavailable);
    let partition = select(&[0, 0, 0, 1][..]).prop_map(Edit::Partition);
    let features = (zonings(), set_orders(), checkpoints(), windows(), budget, partition);
    let story = (proptest::bool::weighted(0.3), prop_oneof![2 => bare, 1 => with_steps], any::<bool>());
    (sets, zones, features, vec(edits(), 0..2), story).prop_map(move |(mut sets, zones, features, edits, story)| {
        let (ready_first, (pick, mut steps), crashes_last) = story;
        if ready_first {
            steps.splice(..0, become_ready_first(&mut sets));
        }
        let edits = <[Edit; 6]>::from(features).into_iter().chain(edits).chain(pick.map(Edit::Steps)).collect();
        History { targets, sets, zones, edits, steps, crashes_last }
    })
}

/// Holds the new templates back until the policy has been Ready, so that there is a revision to go back to.
fn become_ready_first(sets: &mut [SetShape]) -> Vec<Step> {
    let templates = sets.iter_mut().map(|shape| std::mem::replace(&mut shape.template, Template(0, Health::Ready)));
    let changes = templates.enumerate().map(|(set, template)| (Event::Template(template), set));
    let events = [(Event::Run(1), 0)].into_iter().chain(changes).chain([(Event::Run(4), 0)]);
    events.map(|(event, set)| Step { event, set, requests: 0 }).collect()
}

pub fn selected_sets() -> impl Strategy<Value = History> {
    let set = |replicas| set(proptest::bool::weighted(0.4), replicas);
    let sets = prop_oneof![1 => vec(set(2..6), 1), 2 => vec(set(1..4), 2), 1 => vec(set(1..3), 3)];
    let own = prop_oneof![3 => templates().prop_map(Event::Template), 1 => any::<bool>().prop_map(Event::Label)];
    larger(Targets::Selector, sets, own.boxed())
}

pub fn daemon_sets() -> impl Strategy<Value = History> {
    use NodeChange::*;
    let sets = set(Just(false), 2..5).prop_map(|shape| vec![SetShape { first_ordinal: 0, first_node: 0, ..shape }]);
    let own = (0..5usize, select(&[Joins, Joins, Leaves, Leaves, Dies, Dies, Returns][..]));
    larger(Targets::DaemonSet, sets, own.prop_map(|(node, change)| Event::Node(node, change)).boxed())
}
