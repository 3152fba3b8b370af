//! What a history of limits is made of, and how one is drawn.

use proptest::collection::vec;
use proptest::prelude::*;

#[derive(Clone, Debug)]
pub struct History {
    pub sets: Vec<SetStart>,
    /// The places of each limit. The first applies to all policies, and each other to those with its label.
    pub limits: Vec<i32>,
    /// After each event, the two installations take turns to make so many requests.
    pub events: Vec<(Event, Vec<usize>)>,
}

#[derive(Clone, Copy, Debug)]
pub struct SetStart {
    /// One bit for each limit after the first.
    pub labels: u8,
    /// It soaks after its first pod, which gives its place up.
    pub soaks: bool,
}

/// The index of a set or a limit counts modulo their number.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Template {
        set: usize,
        is_bad: bool,
    },
    TemplateOfAll {
        is_bad: bool,
    },
    Pause(usize, bool),
    Label(usize, u8),
    Places(usize, i32),
    Freeze(bool),
    /// A freeze that the watch of this installation does not bring.
    UnseenFreeze(usize),
    RecreatePolicy(usize),
    /// A second passes, and each pod takes its next step.
    Tick,
    /// So many ticks, with all the requests that follow.
    Run(usize),
    Wait(i64),
    Crash(usize),
    Fault(usize, Fault),
    Heal(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    LimitWatchFreezes,
    PolicyWatchFreezes,
    /// Its next write lands, and gets no reply.
    ReplyIsLost,
    LimitsCannotBeRead,
    /// It makes no request at all.
    Silent,
}

fn event() -> impl Strategy<Value = Event> {
    let set = || 0..8_usize;
    let is_bad = || proptest::bool::weighted(0.2);
    let fault = prop_oneof![
        Just(Fault::LimitWatchFreezes),
        Just(Fault::PolicyWatchFreezes),
        Just(Fault::ReplyIsLost),
        Just(Fault::LimitsCannotBeRead),
        Just(Fault::Silent),
    ];
    prop_oneof![
        4 => (set(), is_bad()).prop_map(|(set, is_bad)| Event::Template { set, is_bad }),
        3 => is_bad().prop_map(|is_bad| Event::TemplateOfAll { is_bad }),
        1 => (set(), any::<bool>()).prop_map(|(set, paused)| Event::Pause(set, paused)),
        1 => (set(), 0..4_u8).prop_map(|(set, labels)| Event::Label(set, labels)),
        1 => (set(), 1..4).prop_map(|(limit, places)| Event::Places(limit, places)),
        2 => any::<bool>().prop_map(Event::Freeze),
        1 => (0..2_usize).prop_map(Event::UnseenFreeze),
        1 => set().prop_map(Event::RecreatePolicy),
        8 => Just(Event::Tick),
        4 => (1..6_usize).prop_map(Event::Run),
        2 => prop_oneof![Just(11), Just(130), Just(320), Just(610)].prop_map(Event::Wait),
        2 => (0..2_usize).prop_map(Event::Crash),
        3 => (0..2_usize, fault).prop_map(|(index, fault)| Event::Fault(index, fault)),
        2 => (0..2_usize).prop_map(Event::Heal),
    ]
}

pub fn histories() -> impl Strategy<Value = History> {
    let set = (0..4_u8, proptest::bool::weighted(0.25)).prop_map(|(labels, soaks)| SetStart { labels, soaks });
    let events = vec((event(), vec(0..8_usize, 0..6)), 5..40);
    (vec(set, 3..7), vec(1..4, 1..4), events).prop_map(|(sets, limits, events)| History { sets, limits, events })
}
