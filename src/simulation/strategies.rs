//! The proptest strategies that draw histories, and so decide how often each thing happens.
//!
//! There are four kinds: [`single_sets`], [`selected_sets`], [`daemon_sets`], and any of those [`with_annotations`].
//! A value that is listed twice is drawn twice as often, and each choice shrinks towards its first alternative. A
//! change to the order or the weight of any choice changes the histories that a seed gives.

use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::catalog::checkpoints::{CHECKPOINTS, CheckpointSet};
use super::catalog::steps::{GATE, LEADER, SET_GATE, STEP_COUNT, StepSet, ZONE_GATE};
use super::catalog::windows::WINDOWS;
use super::history::*;
use super::world::nodes::{NODES, ZoneLabels};
use crate::api::{Mode, Order, Removal};

/// The steps of the policy, if it has any, and events that suit such a policy.
#[derive(Debug)]
struct Scenario {
    steps: Option<StepSet>,
    events: Vec<ScheduledEvent>,
}

/// Draws histories of one StatefulSet, under a policy with none of the features of larger rollouts.
pub fn single_sets(ordered_ready: bool) -> impl Strategy<Value = History> {
    let set = move || initial_sets(Just(ordered_ready), 1..5);
    let sets = prop_oneof![19 => vec(set(), 1), 1 => vec(set(), 2)];
    let scenario = prop_oneof![
        2 => without_steps(events(), 30),
        1 => with_steps(step_sets(), prop_oneof![events(), step_events()], 30),
    ];
    (sets, vec(edits(), 0..3), scenario).prop_map(|(sets, mut edits, scenario)| {
        edits.extend(scenario.steps.map(Edit::Steps));
        History {
            targets: Targets::FirstSet,
            sets,
            zones: ZoneLabels::default(),
            edits,
            events: scenario.events,
            crash_loops_persist: false,
            controllers_count: false,
            store: None,
        }
    })
}

/// Draws histories of up to three StatefulSets under a policy with a selector.
pub fn selected_sets() -> impl Strategy<Value = History> {
    let set = |replicas| initial_sets(proptest::bool::weighted(0.4), replicas);
    let sets = prop_oneof![
        1 => vec(set(2..6), 1),
        2 => vec(set(1..4), 2),
        1 => vec(set(1..3), 3),
    ];
    let set_events = prop_oneof![
        3 => templates().prop_map(Event::Template),
        1 => any::<bool>().prop_map(Event::Label),
    ];
    larger_rollouts(Targets::Selector, sets, set_events.boxed())
}

/// Draws histories of one DaemonSet whose nodes come and go.
pub fn daemon_sets() -> impl Strategy<Value = History> {
    use NodeChange::*;
    let set = initial_sets(Just(false), 2..5);
    let sets = set.prop_map(|set| vec![InitialSet { first_ordinal: 0, first_node: 0, ..set }]);
    let change = select(&[Joins, Joins, Leaves, Leaves, Dies, Dies, Returns][..]);
    let node_events = (0..5usize, change).prop_map(|(node, change)| Event::Node(node, change));
    larger_rollouts(Targets::DaemonSet, sets, node_events.boxed())
}

/// Draws histories of every kind of target, in which people also restart and hold single pods.
pub fn with_annotations() -> impl Strategy<Value = History> {
    let history = prop_oneof![
        1 => single_sets(false).boxed(),
        1 => single_sets(true).boxed(),
        2 => selected_sets().boxed(),
        1 => daemon_sets().boxed(),
    ];
    let steps = proptest::option::weighted(0.4, step_sets());
    let up_to_date = proptest::bool::weighted(0.25);
    let episodes = vec((any::<Index>(), episodes()), 1..6);
    (history, steps, up_to_date, episodes).prop_map(|(mut history, steps, up_to_date, episodes)| {
        history.controllers_count = true;
        history.edits.extend(steps.map(Edit::Steps));
        if up_to_date {
            for set in &mut history.sets {
                set.template = Template::INITIAL;
            }
        }
        for (position, episode) in episodes {
            let position = position.index(history.events.len() + 1);
            history.events.splice(position..position, episode);
        }
        history
    })
}

/// Draws a few events in a row that concern one pod, so that they meet in one turn.
fn episodes() -> impl Strategy<Value = Vec<ScheduledEvent>> {
    use Health::*;
    use RestartValue::*;
    let restart = select(&[WholeTurn, WholeTurn, WholeTurn, SkipGates, SkipGates, Unknown][..]);
    let hold = select(&[HoldValue::Asked, HoldValue::Asked, HoldValue::Unknown][..]);
    let health = select(&[SidecarCrashing, SidecarCrashing, Unready, Crashing, HalfCrashing][..]);
    let events = (pods(), restart, hold, health).prop_flat_map(|(pod, restart, hold, health)| {
        let restart = Event::Restart(pod, Some(restart));
        let withdraw = Event::Restart(pod, None);
        let hold = Event::Hold(pod, Some(hold));
        let lift = Event::Hold(pod, None);
        let fail = Event::SetHealth(pod, health);
        let slow = Event::Latency(3);
        let run = Event::Run(2);
        select(vec![
            vec![restart],
            vec![restart],
            vec![restart, run],
            vec![hold],
            vec![withdraw],
            vec![lift],
            vec![fail],
            vec![fail, restart],
            vec![fail, restart, run],
            vec![restart, fail],
            vec![restart, withdraw],
            vec![hold, restart],
            vec![slow, restart, Event::Run(8), withdraw],
            vec![slow, restart, Event::Run(8), hold],
            vec![Event::Template(Template { number: 0, health: SidecarCrashing })],
        ])
    });
    (events, 0..6usize, 0..6usize).prop_map(|(events, set, requests)| {
        events.into_iter().map(|event| ScheduledEvent { event, set, requests }).collect()
    })
}

/// Draws histories with zones, checkpoints and windows. The `target_events` apply only to this kind of target.
fn larger_rollouts(
    targets: Targets,
    sets: impl Strategy<Value = Vec<InitialSet>>,
    target_events: BoxedStrategy<Event>,
) -> impl Strategy<Value = History> {
    let gate = select(&[GATE, SET_GATE, ZONE_GATE][..]);
    let events_with_steps = prop_oneof![
        6 => larger_rollout_events(target_events.clone()),
        3 => step_events(),
        1 => gate.prop_map(|gate| Event::Failing(StepSet::only(gate))),
    ];
    let scenario = prop_oneof![
        2 => without_steps(larger_rollout_events(target_events), 24),
        1 => with_steps(small_step_sets(), events_with_steps, 24),
    ];
    let zone = select(&[Some('x'), Some('x'), Some('y'), Some('y'), Some('z'), None][..]);
    let zones = proptest::array::uniform6(zone);
    let ready_first = proptest::bool::weighted(0.3);
    let parts = (sets, zones, larger_rollout_edits(), ready_first, scenario, any::<bool>());
    parts.prop_map(move |(mut sets, zones, mut edits, ready_first, scenario, crash_loops_persist)| {
        let mut events = if ready_first { become_ready_first(&mut sets) } else { Vec::new() };
        events.extend(scenario.events);
        edits.extend(scenario.steps.map(Edit::Steps));
        History { targets, sets, zones, edits, events, crash_loops_persist, controllers_count: false, store: None }
    })
}

/// Holds the new templates back until the policy has been Ready, so that there is a revision to go back to.
fn become_ready_first(sets: &mut [InitialSet]) -> Vec<ScheduledEvent> {
    let schedule = |event, set| ScheduledEvent { event, set, requests: 0 };
    let mut events = vec![schedule(Event::Run(1), 0)];
    for (index, set) in sets.iter_mut().enumerate() {
        events.push(schedule(Event::Template(set.template), index));
        set.template = Template::INITIAL;
    }
    events.push(schedule(Event::Run(4), 0));
    events
}

fn without_steps(events: impl Strategy<Value = Event>, limit: usize) -> impl Strategy<Value = Scenario> {
    schedules(events, limit).prop_map(|events| Scenario { steps: None, events })
}

fn with_steps(
    steps: impl Strategy<Value = StepSet>,
    events: impl Strategy<Value = Event>,
    limit: usize,
) -> impl Strategy<Value = Scenario> {
    (steps, schedules(events, limit)).prop_map(|(steps, events)| Scenario { steps: Some(steps), events })
}

/// Draws a list of fewer than `limit` events.
fn schedules(events: impl Strategy<Value = Event>, limit: usize) -> impl Strategy<Value = Vec<ScheduledEvent>> {
    let set = 0..6usize;
    let requests = 0..6usize;
    let scheduled = (events, set, requests).prop_map(|(event, set, requests)| ScheduledEvent { event, set, requests });
    vec(scheduled, 0..limit)
}

fn initial_sets(
    ordered_ready: impl Strategy<Value = bool>,
    replicas: Range<usize>,
) -> impl Strategy<Value = InitialSet> {
    let first_ordinal = select(&[0, 0, 8][..]);
    let min_ready_seconds = select(&[0, 0, 0, 3][..]);
    let parts = (ordered_ready, replicas, first_ordinal, 0..NODES, min_ready_seconds, templates());
    parts.prop_map(|(ordered_ready, replicas, first_ordinal, first_node, min_ready_seconds, template)| InitialSet {
        ordered_ready,
        replicas,
        first_ordinal,
        first_node,
        min_ready_seconds,
        template,
    })
}

fn templates() -> impl Strategy<Value = Template> {
    use Health::*;
    let bad_health = select(&[Crashing, HalfCrashing, Unready, Unschedulable][..]);
    prop_oneof![
        3 => (0..4u8).prop_map(Template::good),
        2 => bad_health.prop_map(|health| Template { number: 0, health }),
    ]
}

fn pods() -> Range<usize> {
    0..5
}

/// Draws an event that matters to every policy.
fn events() -> impl Strategy<Value = Event> {
    prop_oneof![
        3 => progress_events(),
        3 => workload_events(),
        2 => policy_events(),
        3 => fault_events(),
    ]
}

fn progress_events() -> impl Strategy<Value = Event> {
    prop_oneof![
        2 => select(&[1, 1, 4, 6, 31][..]).prop_map(Event::Wait),
        3 => select(&[1, 2, 4, 8][..]).prop_map(Event::Run),
        2 => select(&[true, true, false][..]).prop_map(|observes| Event::Sync { observes }),
        1 => pods().prop_map(Event::Kubelet),
    ]
}

fn workload_events() -> impl Strategy<Value = Event> {
    use Health::*;
    let health = select(&[Ready, Unready, Crashing, HalfCrashing][..]);
    prop_oneof![
        4 => templates().prop_map(Event::Template),
        2 => Just(Event::Revert),
        2 => (0..6usize).prop_map(Event::Scale),
        5 => (pods(), health).prop_map(|(pod, health)| Event::SetHealth(pod, health)),
        2 => pods().prop_map(Event::DeletePod),
        1 => any::<bool>().prop_map(Event::SlowTermination),
        1 => any::<bool>().prop_map(Event::Mislabel),
        1 => Just(Event::UndoCorrection),
    ]
}

fn policy_events() -> impl Strategy<Value = Event> {
    let rival = select(&[None, None, Some(Mode::Manage), Some(Mode::StatusOnly), Some(Mode::Observe)][..]);
    prop_oneof![
        3 => edits().prop_map(Event::Edit),
        1 => rival.prop_map(Event::Rival),
        1 => any::<bool>().prop_map(Event::BudgetRefuses),
    ]
}

pub fn fault_events() -> impl Strategy<Value = Event> {
    use Fault::*;
    let watch = || select(&[Watch::Pods, Watch::Sets, Watch::Policies][..]);
    let request = select(&[Request::Act, Request::Act, Request::Store, Request::Read][..]);
    let fault = select(&[Fails, ReplyLost, LandsLate(2), LandsLate(10), CrashAfter][..]);
    prop_oneof![
        5 => (request, fault).prop_map(|(request, fault)| Event::Fault(request, fault)),
        2 => watch().prop_map(Event::Freeze),
        1 => watch().prop_map(Event::Deliver),
        1 => Just(Event::Thaw),
        1 => Just(Event::Crash),
    ]
}

/// Draws an event for a policy with roles, gates or hooks.
fn step_events() -> impl Strategy<Value = Event> {
    let bit = || 0..STEP_COUNT as u32;
    let failing_steps = prop_oneof![
        1 => Just(StepSet::EMPTY),
        4 => select(&[GATE, GATE, SET_GATE, LEADER, LEADER][..]).prop_map(StepSet::only),
        4 => (bit(), bit()).prop_map(|(one, other)| StepSet((1 << one) | (1 << other))),
    ];
    prop_oneof![
        6 => select(&[1, 2, 4, 8][..]).prop_map(Event::Run),
        4 => failing_steps.prop_map(Event::Failing),
        4 => select(&[0, 1, 3, 8, 8][..]).prop_map(Event::Latency),
        2 => pods().prop_map(Event::Elect),
        1 => step_sets().prop_map(|steps| Event::Edit(Edit::Steps(steps))),
        1 => any::<bool>().prop_map(|invalid| Event::Edit(Edit::Invalid(invalid))),
        1 => any::<bool>().prop_map(|paused| Event::Edit(Edit::Paused(paused))),
        1 => Just(Event::DeletePolicy),
        2 => Just(Event::Crash),
    ]
}

fn larger_rollout_events(target_events: BoxedStrategy<Event>) -> impl Strategy<Value = Event> {
    let crashing = select(&[Health::Crashing, Health::HalfCrashing][..]);
    prop_oneof![
        3 => select(&[2, 4, 8][..]).prop_map(Event::Run),
        8 => events(),
        2 => (pods(), crashing).prop_map(|(pod, health)| Event::SetHealth(pod, health)),
        1 => prop_oneof![Just(Event::Revert), pods().prop_map(Event::DeletePod)],
        2 => target_events,
        2 => select(&[Event::Approve, Event::Approve, Event::Approve, Event::ApproveAhead][..]),
        1 => prop_oneof![checkpoint_edits(), window_edits(), set_order_edits(), zone_edits()].prop_map(Event::Edit),
    ]
}

fn edits() -> impl Strategy<Value = Edit> {
    const EDITS: &[Edit] = &[
        Edit::MaxUnavailable(1),
        Edit::MaxUnavailable(2),
        Edit::MaxUnavailable(2),
        Edit::MaxUnavailable(3),
        Edit::MaxUnavailablePercent(50),
        Edit::MaxUnavailablePercent(100),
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

/// Draws a value for each feature of larger rollouts, and at most one further edit.
fn larger_rollout_edits() -> impl Strategy<Value = Vec<Edit>> {
    let budget = select(&[1, 2, 3][..]).prop_map(Edit::MaxUnavailable);
    let partition = select(&[0, 0, 0, 1][..]).prop_map(Edit::Partition);
    let features = (zone_edits(), set_order_edits(), checkpoint_edits(), window_edits(), budget, partition);
    (features, vec(edits(), 0..2)).prop_map(|(features, further)| {
        let mut edits = <[Edit; 6]>::from(features).to_vec();
        edits.extend(further);
        edits
    })
}

fn checkpoint_edits() -> impl Strategy<Value = Edit> {
    let indexes = vec(0..CHECKPOINTS.len(), 0..4);
    indexes.prop_map(CheckpointSet::from_indexes).prop_map(Edit::Checkpoints)
}

fn window_edits() -> impl Strategy<Value = Edit> {
    proptest::option::weighted(0.2, select(&WINDOWS[..])).prop_map(Edit::Window)
}

fn set_order_edits() -> impl Strategy<Value = Edit> {
    select(&["", "b", "cb", "zca"][..]).prop_map(Edit::SetOrder)
}

fn zone_edits() -> impl Strategy<Value = Edit> {
    proptest::bool::weighted(0.6).prop_map(Edit::Zones)
}

fn step_sets() -> impl Strategy<Value = StepSet> {
    proptest::bits::u32::between(0, STEP_COUNT).prop_map(StepSet)
}

/// Draws few hooks, since each costs time. The role and the gates of sets and zones are twice as likely as the rest.
fn small_step_sets() -> impl Strategy<Value = StepSet> {
    let favoured = StepSet::only(LEADER).0 | StepSet::only(SET_GATE).0 | StepSet::only(ZONE_GATE).0;
    (step_sets(), step_sets()).prop_map(move |(drawn, mask)| StepSet(drawn.0 & (mask.0 | favoured)))
}
