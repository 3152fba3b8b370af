//! Runs two installations, with their real reconcilers and keepers, under limits that overlap.
//!
//! The other families have one policy and every kind of pod. This one has many policies and plain pods, so it has a
//! `world` of its own. Each `installation` makes one request at a time, and the `oracle` judges every write.

mod history;
mod installation;
mod oracle;
mod world;

use super::milestones::Milestones;
use super::{Verdict, require, seconds};
use history::{Event, Fault};
pub use history::{History, histories};
use installation::Installation;
use world::{NAMESPACES, World};

pub const OF_LIMITS: &[&str] = &[
    "queued",
    "frozen",
    "held places in two limits",
    "gave back some places for want of others",
    "a waiter was passed over",
    "two installations raced for a limit",
    "a silent installation's place lapsed",
    "a live read showed a freeze that the cache lacked",
    "a fix went through a freeze",
    "a bad template filled a limit",
];

/// This many requests at one moment count as a hot loop.
const HOT_LOOP_REQUESTS: usize = 2000;
/// Time for every set to roll by itself, with a soak, and for places that were held in vain to come back.
const LONGEST_SETTLING: usize = 400;

struct Run {
    world: World,
    installations: Vec<Installation>,
}

/// Returns the milestones that the history reached, or the rule that it broke. If `verbose`, it prints a trace.
pub fn play(history: &History, verbose: bool) -> Result<Milestones, String> {
    let world = World::new(history, verbose);
    let installations = NAMESPACES.iter().map(|namespace| Installation::start(namespace, &world)).collect();
    let mut run = Run { world, installations };
    run.until_idle()?;
    for (event, requests) in &history.events {
        run.apply(*event)?;
        for (turn, count) in requests.iter().enumerate() {
            run.installations[turn % 2].make_requests(&mut run.world, *count)?;
        }
    }

    run.world.trace("the faults stop");
    for installation in &mut run.installations {
        installation.heal(&run.world);
    }
    run.settle()?;
    oracle::check_nobody_waits_beside_a_free_place(&mut run.world)?;
    run.apply(Event::Freeze(false))?;
    for set in 0..run.world.sets.len() {
        run.apply(Event::Pause(set, false))?;
        run.apply(Event::Template { set, is_bad: false })?;
    }
    run.settle()?;
    oracle::check_all_have_finished(&run.world)?;
    Ok(run.world.milestones)
}

impl Run {
    fn apply(&mut self, event: Event) -> Verdict {
        self.world.trace(&format!("{event:?}"));
        let world = &mut self.world;
        match event {
            Event::Template { set, is_bad } => world.set_template(set, is_bad),
            Event::TemplateOfAll { is_bad } => (0..world.sets.len()).for_each(|set| world.set_template(set, is_bad)),
            Event::Pause(set, paused) => world.pause(set, paused),
            Event::Label(set, labels) => world.label(set, labels),
            Event::Places(limit, places) => world.set_places(limit, places),
            Event::Freeze(frozen) => world.freeze(frozen),
            Event::UnseenFreeze(index) => {
                self.installations[index].suffer(Fault::LimitWatchFreezes);
                world.freeze(true);
            }
            Event::RecreatePolicy(set) => world.recreate_policy(set),
            Event::Tick => _ = world.tick(),
            Event::Wait(count) => world.now += seconds(count),
            Event::Crash(index) => self.installations[index] = Installation::start(NAMESPACES[index], world),
            Event::Fault(index, fault) => self.installations[index].suffer(fault),
            Event::Heal(index) => self.installations[index].heal(world),
            Event::Run(count) => {
                for _ in 0..count {
                    self.world.tick();
                    self.until_idle()?;
                }
            }
        }
        Ok(())
    }

    /// Returns whether any request was made.
    fn until_idle(&mut self) -> Result<bool, String> {
        for round in 0..HOT_LOOP_REQUESTS {
            let mut made: usize = 0;
            for installation in &mut self.installations {
                made += installation.make_requests(&mut self.world, 1)?;
            }
            if made == 0 {
                return Ok(round > 0);
            }
        }
        Err("liveness: an installation is in a hot loop".into())
    }

    /// Runs until nothing has happened for a minute. A renewal is due less often than that.
    fn settle(&mut self) -> Verdict {
        let mut quiet_for: usize = 0;
        for _ in 0..LONGEST_SETTLING {
            let pods_changed = self.world.tick();
            let requests_made = self.until_idle()?;
            quiet_for = if pods_changed || requests_made { 0 } else { quiet_for + 1 };
            if quiet_for >= 6 {
                return Ok(());
            }
            if quiet_for > 0 {
                self.world.now += seconds(9);
            }
        }
        require(false, "liveness: the requests never stop")
    }
}
