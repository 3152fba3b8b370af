//! When a restart happens: the delay, the least interval, the pause period and the hold.

use super::world::{AUTO, CONFIG, SECRET, World, id, uses_both};
use crate::cluster::FIELD_MANAGER;
use crate::reload::annotations::{HOLD, PAUSE_PERIOD};

#[test]
fn changes_make_one_restart_that_long_after_the_first() {
    let table: [(&[_], &[_], u64); 4] = [
        (&[AUTO], &[], 2),
        (&[AUTO], &["--reload-delay=10s"], 10),
        (&[AUTO, (PAUSE_PERIOD, "1m")], &[], 60),
        (&[AUTO, (PAUSE_PERIOD, " 1m30s ")], &[], 90),
    ];
    for (annotations, flags, seconds) in table {
        let mut world = World::new(annotations, uses_both(), flags);
        for round in 0..2 {
            world.edit(SECRET);
            assert_eq!(world.run(seconds - 1), 0);
            world.edit(CONFIG);
            assert_eq!((world.run(0), world.run(1), world.settle()), (0, 1, 0), "{annotations:?} {flags:?}");
            assert_eq!(world.restarts[round].1, [id(CONFIG), id(SECRET)]);
        }
    }
}

#[test]
fn a_change_that_is_taken_back_in_time_restarts_nothing() {
    let mut world = World::automatic();
    world.edit(SECRET);
    world.run(1);
    world.set(SECRET, "a", "first");
    assert_eq!(world.settle(), 0);
}

#[test]
fn a_pause_period_goes_on_across_a_crash() {
    let mut world = World::new(&[AUTO, (PAUSE_PERIOD, "1m")], uses_both(), &[]);
    world.edit(SECRET);
    world.run(40);
    world.crash();
    assert_eq!((world.run(19), world.run(1)), (0, 1));
}

#[test]
fn the_least_interval_puts_a_restart_off_across_a_crash() {
    let mut world = World::new(&[AUTO], uses_both(), &["--reload-min-interval=5m"]);
    world.edit(SECRET);
    assert_eq!(world.run(2), 1);
    world.crash();
    world.edit(SECRET);
    assert_eq!((world.run(299), world.run(1)), (0, 1));
}

#[test]
fn a_secret_rewritten_without_end_restarts_once_an_interval() {
    let mut world = World::automatic();
    let start = world.now;
    for _ in 0..100 {
        world.edit(SECRET);
        world.run(1);
    }
    world.settle();
    let seconds: Vec<i64> = world.restarts.iter().map(|(at, _)| at.duration_since(start).as_secs()).collect();
    assert_eq!((seconds, world.writes), (vec![2, 32, 62, 92, 122], 6));
}

#[test]
fn a_hold_tells_once_and_restarts_when_it_is_lifted() {
    for lifted in [None, Some("false")] {
        let mut world = World::new(&[AUTO, (HOLD, "true")], uses_both(), &[]);
        assert_eq!(world.notices, []);
        assert_eq!(world.restarts_after_edit(SECRET), 0);
        world.crash();
        assert_eq!(world.settle(), 0);
        let said = world.said("RestartHeld");
        assert!(matches!(said[..], [one] if !one.warning && one.message.contains("Secret db")), "{said:?}");
        world.annotate(HOLD, lifted);
        assert_eq!(world.settle(), 1);
    }
}

#[test]
fn times_at_the_end_of_the_calendar_do_not_panic() {
    let mut world = World::new(&[AUTO, (PAUSE_PERIOD, "99999999h")], uses_both(), &[]);
    assert_eq!(world.restarts_after_edit(SECRET), world.said("BadAnnotation").len(), "it waits, or is refused");

    let mut world = World::automatic();
    let record = world.record().unwrap().replacen('{', r#"{"restartedAt":"9999-12-30T22:00:00Z","#, 1);
    world.write_record(Some(&record), FIELD_MANAGER);
    assert_eq!(world.restarts_after_edit(SECRET), 0);
}

#[test]
fn a_misnamed_hold_is_pointed_out() {
    let world = World::new(&[AUTO, ("ondelete.dev/hold", "true")], uses_both(), &[]);
    assert!(matches!(world.said("BadAnnotation")[..], [one] if one.message.contains(HOLD)), "{:?}", world.notices);
}
