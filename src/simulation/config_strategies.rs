//! Draws histories of a replicated store whose Secret changes, changes back, goes missing, and is bad.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::catalog::store::{Covers, StoreKind};
use super::history::*;
use super::store_strategies::{self, SHAPES};
use super::world::nodes::ZoneLabels;

pub fn changes_of_content() -> impl Strategy<Value = History> {
    let scheduled = (events(), 0..3usize, 0..8usize);
    let scheduled = scheduled.prop_map(|(event, set, requests)| ScheduledEvent { event, set, requests });
    let parts = (select(&SHAPES[..]), store_strategies::kinds(), 1..3i64, contents(), vec(scheduled, 0..24));
    parts.prop_map(|(shape, kind, budget, content, later)| {
        // An owner allows more than the store can spare only behind a gate.
        let budget = if kind.gate.is_some() { budget } else { 1 };
        // The operator has seen the first content before anything happens.
        let beginning = [Event::Run(1), Event::Content(content)];
        let beginning = beginning.map(|event| ScheduledEvent { event, set: 0, requests: 4 });
        History {
            targets: shape.targets,
            sets: shape.initial_sets(),
            zones: ZoneLabels::default(),
            edits: vec![Edit::MaxUnavailable(budget)],
            events: beginning.into_iter().chain(later).collect(),
            crash_loops_persist: false,
            controllers_count: false,
            store: Some(StoreKind { covers: Covers { config: true, ..Covers::default() }, ..kind }),
        }
    })
}

fn contents() -> impl Strategy<Value = Template> {
    let bad = select(&[Health::Crashing, Health::Crashing, Health::HalfCrashing, Health::Unready][..]);
    prop_oneof![2 => (0..3u8).prop_map(Template::good), 1 => bad.prop_map(|health| Template { number: 0, health })]
}

fn events() -> impl Strategy<Value = Event> {
    prop_oneof![
        8 => store_strategies::events(),
        4 => select(&[2, 8, 12][..]).prop_map(Event::Run),
        2 => contents().prop_map(Event::Content),
        2 => Just(Event::ContentBack),
        1 => proptest::bool::weighted(0.4).prop_map(Event::ContentMissing),
        1 => (0..5usize).prop_map(Event::DeletePod),
        1 => (0..5usize).prop_map(Event::RestartContainer),
    ]
}
