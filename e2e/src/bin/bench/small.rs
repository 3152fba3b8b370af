//! The time to the next removal in one set of 20, with and without steps.

use ondelete_e2e::members::Members;
use ondelete_e2e::plane::free_port;
use ondelete_e2e::{Plane, json, policy};

use crate::latency::Subject;
use crate::memory::Measured;
use crate::pods::{ADDRESS, gate_and_hooks};
use crate::report::Report;

pub async fn measure(report: &mut Report) {
    let plane = Plane::start().await;
    plane.install_crd().await;
    let api = plane.admin("default");
    let mut subject = Subject::create(&api, "db").await;
    api.apply(policy("db", json!({}))).await;

    // The leader is frozen during the bare loop, so a standby answers the webhook for both.
    let port = free_port();
    let url = format!("--admission-url=https://127.0.0.1:{port}");
    let leader = Measured::start(&plane, &[&url, &format!("--admission-listen=127.0.0.1:{}", free_port())]);
    leader.until_ready(1).await;
    let _standby = Measured::start(&plane, &[&url, &format!("--admission-listen=127.0.0.1:{port}")]);
    api.wait_until_reached().await;

    let (floor, own) = subject.medians(&leader.0).await;
    report.add("Ready to next removal, bare loop (the floor)", floor, "ms", None);
    report.add("Ready to next removal, set of 20, no steps", own, "ms", None);
    report.add("That, against the floor", own / floor, "times", Some(2.5));

    let _members = Members::serve_at(vec![("db".to_owned(), ADDRESS)]).await;
    api.apply(policy("db", gate_and_hooks())).await;
    api.wait_until_done("db").await;
    let (floor, own) = subject.medians(&leader.0).await;
    report.add("The floor, beside the rollouts with steps", floor, "ms", None);
    report.add("Ready to next removal, with a gate and two hooks", own, "ms", None);
    report.add("That, against its floor", own / floor, "times", Some(8.0));
}
