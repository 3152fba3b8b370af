//! Draws histories of a replicated store, under the policy that its owner would write.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::catalog::store::{Covers, Drain, Gate, StoreKind};
use super::history::*;
use super::strategies::fault_events;
use super::world::nodes::ZoneLabels;
use crate::api::Mode;

/// How the members are spread over sets.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub targets: Targets,
    sets: usize,
    replicas: usize,
    ordered_ready: bool,
}

impl Shape {
    pub fn initial_sets(self) -> Vec<InitialSet> {
        let Self { sets, replicas, ordered_ready, .. } = self;
        let template = Template::INITIAL;
        let set =
            InitialSet { ordered_ready, replicas, first_ordinal: 0, first_node: 0, min_ready_seconds: 0, template };
        vec![set; sets]
    }
}

pub const SHAPES: [Shape; 7] = [
    Shape { targets: Targets::FirstSet, sets: 1, replicas: 3, ordered_ready: false },
    Shape { targets: Targets::FirstSet, sets: 1, replicas: 3, ordered_ready: false },
    Shape { targets: Targets::FirstSet, sets: 1, replicas: 3, ordered_ready: true },
    Shape { targets: Targets::FirstSet, sets: 1, replicas: 5, ordered_ready: false },
    Shape { targets: Targets::FirstSet, sets: 1, replicas: 5, ordered_ready: true },
    Shape { targets: Targets::Selector, sets: 3, replicas: 1, ordered_ready: false },
    Shape { targets: Targets::DaemonSet, sets: 1, replicas: 3, ordered_ready: false },
];

pub fn stores() -> impl Strategy<Value = History> {
    let scheduled = (events(), 0..3usize, 0..8usize);
    let scheduled = scheduled.prop_map(|(event, set, requests)| ScheduledEvent { event, set, requests });
    let parts = (select(&SHAPES[..]), kinds(), 1..3i64, beginnings(), vec(scheduled, 0..20), any::<bool>());
    parts.prop_map(|(shape, kind, budget, beginning, later, crash_loops_persist)| {
        let Shape { targets, sets, replicas, .. } = shape;
        // An owner allows more than the store can spare only behind a gate.
        let budget = if kind.gate.is_some() || replicas == 5 { budget } else { 1 };
        let mut events: Vec<ScheduledEvent> = Vec::new();
        events.extend(beginning.into_iter().map(|event| ScheduledEvent { event, set: 0, requests: 8 }));
        for set in 0..sets {
            events.push(ScheduledEvent { event: Event::Template(Template::good(1)), set, requests: 0 });
        }
        events.extend(later);
        History {
            targets,
            sets: shape.initial_sets(),
            zones: ZoneLabels::default(),
            edits: vec![Edit::MaxUnavailable(budget)],
            events,
            crash_loops_persist,
            controllers_count: false,
            store: Some(kind),
        }
    })
}

pub fn kinds() -> impl Strategy<Value = StoreKind> {
    let gate = select(&[None, Some(Gate::OneCanBeSpared), Some(Gate::OneCanBeSpared), Some(Gate::AllInStep)][..]);
    let drain = select(&[None, None, Some(Drain::Excludes), Some(Drain::Excludes), Some(Drain::Stops)][..]);
    let rarely = || proptest::bool::weighted(0.3);
    let needs = (gate, any::<bool>(), proptest::bool::weighted(0.7), drain, rarely(), rarely());
    let setting = (rarely(), rarely(), select(&[0, 2, 25][..]), select(&[0, 2, 6][..]));
    (needs, setting).prop_map(|(needs, setting)| {
        let (gate, recheck, hands_over, drain, seals, silences) = needs;
        let (has_disruption_budget, names_main_container, lag_seconds, election_seconds) = setting;
        StoreKind {
            gate,
            // A member that its drain stops would fail this gate by itself.
            recheck: recheck && !(gate == Some(Gate::AllInStep) && drain == Some(Drain::Stops)),
            hands_over,
            drain,
            seals,
            silences,
            has_disruption_budget,
            names_main_container,
            lag_seconds,
            election_seconds,
            covers: Covers::default(),
        }
    })
}

/// What is wrong before the new template comes.
fn beginnings() -> impl Strategy<Value = Vec<Event>> {
    let sidecars = Event::Store(StoreEvent::SidecarsCrash);
    let lasts = Event::Run(5);
    (0..5usize, healths()).prop_flat_map(move |(pod, health)| {
        let one = Event::SetHealth(pod, health);
        select(vec![vec![], vec![], vec![sidecars, lasts], vec![one, lasts], vec![sidecars, one, lasts]])
    })
}

fn healths() -> impl Strategy<Value = Health> {
    use Health::*;
    select(&[Ready, Unready, Crashing, HalfCrashing, SidecarCrashing, SidecarCrashing, Rebooting][..])
}

pub fn events() -> impl Strategy<Value = Event> {
    use Health::*;
    let bad = select(&[Crashing, HalfCrashing, SidecarCrashing, Unready, Unschedulable][..]);
    let template = prop_oneof![
        (0..3u8).prop_map(Template::good),
        bad.prop_map(|health| Template { number: 0, health }),
        Just(Template::NEVER_IN_STEP),
    ];
    let mode = select(&[Mode::Manage, Mode::Observe, Mode::StatusOnly][..]);
    let edit = prop_oneof![any::<bool>().prop_map(Edit::Paused), mode.prop_map(Edit::Mode)];
    let restart = select(&[Some(RestartValue::WholeTurn), None][..]);
    prop_oneof![
        14 => select(&[1, 1, 2, 4, 8, 20][..]).prop_map(Event::Run),
        6 => store_events().prop_map(Event::Store),
        3 => (0..5usize, healths()).prop_map(|(pod, health)| Event::SetHealth(pod, health)),
        3 => select(&[0, 1, 3, 8][..]).prop_map(Event::Latency),
        3 => fault_events(),
        2 => template.prop_map(Event::Template),
        2 => edit.prop_map(Event::Edit),
        1 => Just(Event::Revert),
        1 => any::<bool>().prop_map(Event::SlowTermination),
        1 => any::<bool>().prop_map(Event::EvictionsFail),
        1 => any::<bool>().prop_map(Event::Orphan),
        1 => any::<bool>().prop_map(Event::Label),
        1 => (0..5usize, restart).prop_map(|(pod, value)| Event::Restart(pod, value)),
    ]
}

fn store_events() -> impl Strategy<Value = StoreEvent> {
    prop_oneof![
        3 => (0..5usize).prop_map(StoreEvent::Elect),
        3 => (0..5usize).prop_map(StoreEvent::Evict),
        2 => (0..5usize, select(&[5, 60][..])).prop_map(|(member, lag)| StoreEvent::Lag(member, lag)),
        2 => any::<bool>().prop_map(StoreEvent::ElectionsFail),
        1 => select(&[0, 3, 8][..]).prop_map(StoreEvent::SlowHandOver),
        1 => any::<bool>().prop_map(StoreEvent::Secret),
        1 => Just(StoreEvent::SidecarsCrash),
    ]
}
