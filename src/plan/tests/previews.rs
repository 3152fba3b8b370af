//! The preview tells what the planner then does.

use super::*;
use crate::plan::preview::{Preview, preview};

fn of(world: &World) -> Preview {
    preview(&world.snapshot(), &Roles::new(), world.now).unwrap()
}

/// The pods in order, with each checkpoint in its place.
fn route(world: &World) -> Vec<String> {
    let stops = of(world).stops.into_iter();
    stops.flat_map(|stop| stop.checkpoints.into_iter().map(|checkpoint| checkpoint.name).chain([stop.pod])).collect()
}

#[test]
fn the_preview_has_the_pods_and_checkpoints_that_are_left_at_every_stop() {
    let stop = |name, after| json!({"name": name, "after": after, "approval": true});
    let checkpoints = [stop("canary", json!(1)), stop("zone", json!("EachZone")), stop("set", json!("EachSet"))];
    let mut world = World::fleet(&["a", "b"], 3)
        .zoned(&["x", "y", "x"])
        .with(json!({"setOrder": ["b"], "checkpoints": checkpoints}));
    let mut left = route(&world);
    world.wait(4);
    assert_eq!(left.join(" "), "b-2 canary b-0 zone b-1 zone set a-2 a-0 zone a-1");
    while !left.is_empty() {
        let waves = world.waves();
        assert_eq!(left.drain(..waves.len()).collect::<Vec<_>>(), waves);
        assert_eq!(route(&world), left);
        if let Some(reached) = world.policy.status.rollout.clone().unwrap().checkpoint {
            assert!(reached.name.starts_with(&left.remove(0)));
            world.approve(&format!("1/{}", reached.name));
        }
    }
}

#[test]
fn the_preview_sets_apart_what_does_not_go_and_gives_the_next_window() {
    let spec = json!({"partition": 1, "windows": [{"schedule": "0 2 * * *", "duration": "1h"}]});
    let world = World::of(&[Old(Ready), Old(Unready), Old(Crashing), Old(Ready), New(Ready)]).with(spec);
    let preview = of(&world);
    assert_eq!(route(&world), ["db-2", "db-3"]);
    assert_eq!((preview.held, preview.left_alone), (vec!["db-0".to_owned()], vec!["db-1".to_owned()]));
    assert_eq!(preview.next_window.map(|opens| opens.timestamp()), Some(world.now + seconds(3600)));
}

#[test]
fn the_preview_of_going_back_has_no_checkpoints() {
    let mut world = World::up_to_date(2).with_checkpoint(json!({"name": "canary", "after": 1, "approval": true}));
    world.settle();
    world.template("c");
    world.waves();
    assert_eq!(route(&world), ["canary", "db-0"]);
    world.template("b");
    assert_eq!(route(&world), ["db-1"]);
}
