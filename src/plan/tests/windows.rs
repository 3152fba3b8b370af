//! Maintenance windows. The [`World`]'s clock starts at 01:00 UTC on 1 January 2030.

use super::*;

fn windowed(world: World, schedule: &str, duration: &str, zone: &str) -> World {
    world.with(json!({"windows": [{"schedule": schedule, "duration": duration, "timeZone": zone}]}))
}

/// When turns may begin in the eight hours from `start`, in UTC. Each wait must end just when it says.
fn open_spans(mut world: World, start: &str) -> Vec<String> {
    world.now = start.parse().unwrap();
    let mut spans = Vec::new();
    let mut opened = None;
    let mut promised = None;
    for _ in 0..8 * 12 {
        let plan = world.plan();
        let time = world.now.strftime("%H:%M").to_string();
        if plan.removes().is_empty() {
            plan.says("OutsideWindow", &[&plan.wake_at.expect("a timer").to_string()]);
            assert_eq!(*promised.get_or_insert(plan.wake_at), plan.wake_at, "at {time}");
            spans.extend(opened.take().map(|opened| format!("{opened}-{time}")));
        } else {
            assert!(promised.take().is_none_or(|moment| moment == Some(world.now)), "opened unannounced at {time}");
            opened.get_or_insert(time);
        }
        world.pass(300);
    }
    spans
}

#[test]
fn windows_are_right_across_midnight_and_both_changes_of_the_clocks() {
    // Berlin's clocks change at 01:00 UTC: from 02:00 to 03:00 in March, and from 03:00 to 02:00 in October.
    let forward = "2030-03-30T21:00:00Z";
    let back = "2030-10-26T21:00:00Z";
    let every_hour =
        &["22:30-22:40", "23:30-23:40", "00:30-00:40", "01:30-01:40", "02:30-02:40", "03:30-03:40", "04:30-04:40"];
    let rows: [(&str, &str, &str, &str, &[&str]); 13] = [
        ("0 23 * * 6", "2h", "UTC", back, &["23:00-01:00"]),
        ("0 23 * * 0", "2h", "UTC", back, &[]),
        ("0 19 * * 6", "2h", "America/New_York", back, &["23:00-01:00"]),
        ("0 1 * * *", "3h", "Europe/Berlin", forward, &["00:00-03:00"]),
        ("30 2 * * *", "1h", "Europe/Berlin", forward, &["01:00-02:00"]),
        ("30 2 * * 0", "10m", "Europe/Berlin", forward, &["01:00-01:10"]),
        ("30 2,14 * * *", "1h", "Europe/Berlin", forward, &["01:00-02:00"]),
        ("0 4 * * *", "1h", "Europe/Berlin", forward, &["02:00-03:00"]),
        ("0 1 * * *", "3h", "Europe/Berlin", back, &["23:00-02:00"]),
        ("30 2 * * *", "10m", "Europe/Berlin", back, &["00:30-00:40"]),
        ("0,30 2 * * *", "10m", "Europe/Berlin", back, &["00:00-00:10", "00:30-00:40"]),
        ("30 * * * 0", "10m", "Europe/Berlin", back, every_hour),
        ("0 4 * * *", "1h", "Europe/Berlin", back, &["03:00-04:00"]),
    ];
    for (schedule, duration, zone, start, spans) in rows {
        let world = windowed(World::outdated(1), schedule, duration, zone);
        assert_eq!(open_spans(world, start), spans, "{schedule} in {zone} from {start}");
    }
}

#[test]
fn any_of_several_windows_will_do() {
    let windows = json!([{"schedule": "0 4 * * *", "duration": "1h"}, {"schedule": "0 2 * * *", "duration": "30m"}]);
    let world = World::outdated(1).with(json!({"windows": windows}));
    assert_eq!(open_spans(world, "2030-01-02T00:00:00Z"), ["02:00-02:30", "04:00-05:00"]);
}

#[test]
fn a_turn_that_has_begun_is_finished_and_the_next_waits_with_no_stall() {
    let mut world = windowed(World::outdated(2), "0 2 * * *", "1m", "UTC")
        .with_hooks(json!({"beforePod": [call("drain", json!({"delay": "2m"}))]}));
    world.wait(3599).says("OutsideWindow", &["2030-01-01T02:00:00Z"]);
    world.wait(121);
    assert_eq!(world.waves(), ["db-1"]);
    world.wait(80_000).says("OutsideWindow", &["2030-01-02T02:00:00Z"]);
    assert_eq!(world.milestones, []);
}

#[test]
fn a_broken_pod_waits_for_a_window_unless_it_is_a_failed_replacement() {
    let mut world = windowed(World::of(&[Old(Crashing)]), "0 2 * * *", "1m", "UTC");
    world.wait(3599).says("OutsideWindow", &[]);
    world.wait(1);
    world.recreate(0, Crashing);
    world.wait(120);
    world.template("c");
    world.settle();
    assert_eq!(world.removed, [0, 0]);
}

#[test]
fn the_clean_up_of_a_turn_that_was_given_up_opens_no_window_for_a_broken_pod() {
    let mut world = windowed(World::outdated(1), "0 1 * * *", "1m", "UTC")
        .with_hooks(json!({"beforePod": [plain("drain")], "afterPod": [always("undrain")]}));
    world.app.failing = vec!["drain", "undrain"];
    world.wait(700);
    world.turn(0, Crashing);
    world.wait(60);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_bad_window_is_named_and_nothing_goes() {
    for (schedule, duration, zone, phrase) in [
        ("@daily", "1h", "UTC", "five fields"),
        ("0 0 2 * * *", "1h", "UTC", "five fields"),
        ("61 * * * *", "1h", "UTC", "61 * * * *"),
        ("0 0 30 2 *", "1h", "UTC", "never fires"),
        ("* * * * *", "1h", "Europe/Atlantis", "Europe/Atlantis"),
        ("* * * * *", "0s", "UTC", "longer than 0s"),
    ] {
        windowed(World::outdated(1), schedule, duration, zone).is_invalid(phrase);
    }
}
