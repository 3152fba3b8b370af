//! Which pod of the mock application leads.

use std::sync::{Arc, Mutex};

use super::*;

/// It answers the route `leader` with yes in one pod at most, and `follows` with yes in the others while one leads.
#[derive(Clone)]
pub struct Leadership(Arc<Mutex<Option<&'static str>>>);

impl Leadership {
    pub fn of(db: &Members, first: &'static str) -> Self {
        let leadership = Self(Arc::new(Mutex::new(Some(first))));
        let for_role = leadership.clone();
        db.on("leader", move |asked| yes_if(for_role.holder() == Some(&asked.pod)));
        let for_until = leadership.clone();
        db.on("follows", move |asked| yes_if(for_until.holder().is_some_and(|holder| holder != asked.pod)));
        leadership
    }

    pub fn holder(&self) -> Option<&'static str> {
        *self.0.lock().unwrap()
    }

    pub fn pass_to(&self, holder: Option<&'static str>) {
        *self.0.lock().unwrap() = holder;
    }

    /// A request for this route passes it on at once.
    pub fn passes_on(&self, db: &Members, route: &str, holder: Option<&'static str>) {
        let leadership = self.clone();
        db.on(route, move |_| {
            leadership.pass_to(holder);
            Answer::Status(200)
        });
    }
}

/// A spec with the role `leader`, and the hook `hand-over` for it. `more` is merged into that hook.
pub fn with_hand_over(more: Value) -> Value {
    let hook = merged(step("hand-over", json!({"whenRole": "leader"})), more);
    json!({"roles": [probed_role("leader")], "hooks": {"beforePod": [hook]}})
}
