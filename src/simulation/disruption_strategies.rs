//! Draws histories of a replicated store whose policy covers drains, scale-downs or new pods.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::catalog::store::{Covers, MOST_MEMBERS, StoreKind};
use super::history::*;
use super::store_strategies::{self, SHAPES};
use super::world::nodes::ZoneLabels;

pub fn disruptions() -> impl Strategy<Value = History> {
    let kind = (store_strategies::kinds(), covers());
    let parts = (select(&SHAPES[..]), kind, 1..3i64, vec(episodes(), 1..5), any::<bool>());
    parts.prop_map(|(shape, (kind, mut covers), budget, later, crash_loops_persist)| {
        covers.scale_downs &= shape.targets == Targets::FirstSet;
        covers.drains |= !covers.scale_downs;
        // An owner allows more than the store can spare only behind a gate.
        let budget = if kind.gate.is_some() { budget } else { 1 };
        // The operator has seen the cluster whole before anything happens to it.
        let mut events = vec![ScheduledEvent { event: Event::Run(1), set: 0, requests: 0 }];
        let later = later.into_iter().flatten();
        events.extend(later.filter(|later| covers.scale_downs || !matches!(later.event, Event::Scale(_))));
        History {
            targets: shape.targets,
            sets: shape.initial_sets(),
            zones: ZoneLabels::default(),
            edits: vec![Edit::MaxUnavailable(budget)],
            events,
            crash_loops_persist,
            controllers_count: false,
            store: Some(StoreKind { covers, seals: kind.seals || covers.new_pods, ..kind }),
        }
    })
}

fn covers() -> impl Strategy<Value = Covers> {
    let mostly = || proptest::bool::weighted(0.8);
    let parts = (mostly(), mostly(), any::<bool>(), proptest::bool::weighted(0.3), any::<bool>());
    parts.prop_map(|(drains, scale_downs, new_pods, leaving_stops, owner_scales_back)| Covers {
        drains,
        scale_downs,
        new_pods,
        config: false,
        leaving_stops,
        owner_scales_back,
    })
}

fn scheduled(events: impl Strategy<Value = Event>) -> impl Strategy<Value = ScheduledEvent> {
    (events, 0..3usize, 0..12usize).prop_map(|(event, set, requests)| ScheduledEvent { event, set, requests })
}

/// Events drawn one by one would seldom land in the middle of a drain or a scale-down.
fn episodes() -> impl Strategy<Value = Vec<ScheduledEvent>> {
    let story = prop_oneof![4 => drains(), 3 => scale_downs(), 1 => Just(Story::default())];
    let latency = select(&[0, 0, 1, 1, 3, 3, 8][..]).prop_map(Event::Latency);
    let others = || vec(scheduled(events()), 0..4);
    (latency, others(), story, others()).prop_map(|(latency, before, story, meanwhile)| {
        let with_requests = |requests: usize| move |event: Event| ScheduledEvent { event, set: 0, requests };
        let mut events = vec![with_requests(4)(latency)];
        events.extend(before);
        events.extend(story.beginning.into_iter().map(with_requests(4)));
        events.extend(meanwhile);
        // The operator gets no time to answer these, so the webhook may be the first to see them.
        events.extend(story.end.into_iter().map(with_requests(0)));
        events
    })
}

/// What an episode is about. Other events come between its two parts.
#[derive(Clone, Debug, Default)]
struct Story {
    beginning: Vec<Event>,
    end: Vec<Event>,
}

/// It runs until about its second request. Then something may happen that should void its grant.
fn drains() -> impl Strategy<Value = Story> {
    let parts = (0..MOST_MEMBERS, tools(), 0..8i64, 0..6usize, any::<bool>());
    parts.prop_map(|(pod, tool, longer, threat, another_asks)| {
        let pause = if let DrainTool::GivesUp { every, .. } = tool { every } else { 5 };
        let threats = [
            Event::Store(StoreEvent::Elect(pod)),
            Event::Store(StoreEvent::Elect(pod)),
            Event::Store(StoreEvent::Lag(pod + 1, 60)),
            Event::SetHealth(pod + 1, Health::Crashing),
            Event::DeletePod(pod + 1),
        ];
        let mut end = Vec::from_iter(threats.get(threat).copied());
        end.extend(another_asks.then_some(Event::Drain(pod, DrainTool::AsksOnce)));
        Story { beginning: vec![Event::Drain(pod, tool), Event::Run(pause + longer)], end }
    })
}

/// It may be cancelled at any point.
fn scale_downs() -> impl Strategy<Value = Story> {
    let parts = (3..MOST_MEMBERS, 1..12i64, proptest::option::of(4..=MOST_MEMBERS));
    parts.prop_map(|(replicas, lasts, back_to)| Story {
        beginning: vec![Event::Scale(MOST_MEMBERS), Event::Run(5), Event::Scale(replicas), Event::Run(lasts)],
        end: Vec::from_iter(back_to.map(Event::Scale)),
    })
}

fn events() -> impl Strategy<Value = Event> {
    let member = || 0..MOST_MEMBERS;
    prop_oneof![
        20 => store_strategies::events(),
        4 => select(&[1, 2, 3, 6, 12, 35][..]).prop_map(Event::Run),
        4 => (member(), tools()).prop_map(|(pod, tool)| Event::Drain(pod, tool)),
        4 => select(&[3, 3, 4, 4, 5, 5, 0][..]).prop_map(Event::Scale),
        2 => any::<bool>().prop_map(Event::WebhookAway),
        1 => any::<bool>().prop_map(|observes| Event::Sync { observes }),
        1 => any::<bool>().prop_map(|fails| Event::Store(StoreEvent::LeavingFails(fails))),
        2 => member().prop_map(Event::DeletePod),
        1 => (1..3i64).prop_map(|budget| Event::Edit(Edit::MaxUnavailable(budget))),
        1 => any::<bool>().prop_map(|is_invalid| Event::Edit(Edit::Invalid(is_invalid))),
        1 => member().prop_map(|pod| Event::Hold(pod, Some(HoldValue::Asked))),
        2 => member().prop_map(|member| Event::Store(StoreEvent::Elect(member))),
        1 => member().prop_map(Event::RestartContainer),
        2 => Just(Event::Template(Template::good(1))),
        2 => Just(Event::Crash),
    ]
}

fn tools() -> impl Strategy<Value = DrainTool> {
    let gives_up = (select(&[5, 10][..]), select(&[5, 10, 40][..]));
    prop_oneof![
        3 => Just(DrainTool::Patient),
        2 => gives_up.prop_map(|(every, after)| DrainTool::GivesUp { every, after }),
        // Its grant must be renewed many times.
        2 => Just(DrainTool::GivesUp { every: 25, after: 75 }),
        1 => Just(DrainTool::AsksOnce),
    ]
}
