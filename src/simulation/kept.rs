//! Histories that are too rare for the quick run to draw.

use super::catalog::steps::{LEADER, StepSet};
use super::catalog::windows::WINDOWS;
use super::history::{Edit, Event, Health, History, InitialSet, NodeChange, ScheduledEvent, Targets, Template};
use super::run;
use super::world::nodes::ZoneLabels;

/// The empty slot of a DaemonSet may be another node's, so the role that its turn has on record says nothing of it.
#[test]
fn the_leader_goes_last_although_a_node_leaves_in_a_turn_while_another_pod_is_deleted() {
    let steps = [LEADER, "snapshot", "resume"].map(|name| StepSet::only(name).0).into_iter().sum();
    let events = [
        Event::Run(1),
        Event::Template(Template::good(1)),
        Event::Run(4),
        Event::Revert,
        Event::Elect(1),
        Event::Node(0, NodeChange::Leaves),
        Event::Kubelet(0),
        Event::DeletePod(1),
    ];
    let template = Template::INITIAL;
    let set = InitialSet {
        ordered_ready: false,
        replicas: 3,
        first_ordinal: 0,
        first_node: 0,
        min_ready_seconds: 0,
        template,
    };
    let history = History {
        targets: Targets::DaemonSet,
        sets: vec![set],
        zones: ZoneLabels::default(),
        edits: vec![Edit::MaxUnavailable(2), Edit::Steps(StepSet(steps))],
        events: events.map(|event| ScheduledEvent { event, set: 0, requests: 0 }).to_vec(),
        crash_loops_persist: false,
        controllers_count: false,
        store: None,
    };
    let reached = run::play(&history, false).unwrap();
    assert!(reached.contains("the leader's turn began"), "{reached:?}");
}

/// The empty slot waits for a replacement that must go again, which waits for a broken pod outside the window.
#[test]
fn a_stall_names_the_window_that_a_chain_of_waits_ends_at() {
    let set = |ordered_ready, replicas| InitialSet {
        ordered_ready,
        replicas,
        first_ordinal: 0,
        first_node: 0,
        min_ready_seconds: 0,
        template: Template::INITIAL,
    };
    let events = [
        (0, Event::Run(1)),
        (1, Event::Template(Template::good(1))),
        (0, Event::Run(4)),
        (0, Event::Sync { observes: true }),
        (1, Event::Template(Template { number: 0, health: Health::SidecarCrashing })),
        (0, Event::Run(16)),
        (0, Event::SetHealth(0, Health::Crashing)),
        (0, Event::Run(2)),
        (0, Event::Template(Template::good(1))),
    ];
    let history = History {
        targets: Targets::Selector,
        sets: vec![set(true, 1), set(true, 2)],
        zones: ZoneLabels::default(),
        edits: vec![Edit::Window(Some(WINDOWS[2])), Edit::MaxUnavailable(2)],
        events: events.map(|(set, event)| ScheduledEvent { event, set, requests: 10 }).to_vec(),
        crash_loops_persist: true,
        controllers_count: false,
        store: None,
    };
    let reached = run::play(&history, false).unwrap();
    assert!(reached.contains("removed a pod with nothing to lose"), "{reached:?}");
}
