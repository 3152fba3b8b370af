//! Memory and processor time for the largest fleet, and for a tenth of it.

use ondelete_e2e::{Plane, Signal, json};

use crate::copies::{ORIGINAL, Original};
use crate::fleet::{Fleet, PODS_PER_SET};
use crate::memory::{Measured, PATIENCE};
use crate::report::Report;

const SETS_PER_NAMESPACE: usize = 10;
pub const PODS_PER_NAMESPACE: usize = SETS_PER_NAMESPACE * PODS_PER_SET;

/// What one operator has used.
struct Use {
    cpu_seconds: f64,
    peak_mib: f64,
}

pub async fn measure(report: &mut Report, pods: usize) {
    let plane = Plane::start().await;
    plane.install_crd().await;
    let api = plane.admin(ORIGINAL);
    api.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ORIGINAL}})).await;
    let fleet = Fleet { plane: &plane, api: &api };
    fleet.grow(0..SETS_PER_NAMESPACE).await;
    fleet.add_policies(0..SETS_PER_NAMESPACE).await;
    // It has nothing left to do, and its own copy of every pod would fill the machine.
    plane.controller_manager().signal(Signal::SIGSTOP);
    let original = Original::read(&plane).await;

    let tenth = run(&plane, &original, pods / 10).await;
    let whole = run(&plane, &original, pods).await;
    for (pods, used, limit) in [(pods / 10, &tenth, None), (pods, &whole, Some(150.0))] {
        let fleet = format!("{} policies over {pods} pods", pods / PODS_PER_SET);
        report.add(&format!("CPU time from start to all Ready, {fleet}"), used.cpu_seconds, "s", None);
        report.add(&format!("Peak memory, {fleet}, with start-up and a relist"), used.peak_mib, "MiB", limit);
        report.memory.push((pods, used.peak_mib));
    }
    report.add("CPU time, against a tenth of the fleet", whole.cpu_seconds / tenth.cpu_seconds, "times", Some(12.0));
}

/// Starts an operator on policies that have no status yet.
async fn run(plane: &Plane, original: &Original, pods: usize) -> Use {
    eprintln!("Writing a fleet of {pods} pods.");
    plane.stop_api_server();
    original.write_copies(pods / PODS_PER_NAMESPACE).await;
    eprintln!("Starting the API server.");
    plane.restart_api_server_within(PATIENCE).await;
    eprintln!("Starting the operator.");
    let operator = Measured::start_with_webhook(plane);
    operator.until_ready(pods / PODS_PER_SET).await;
    let cpu_seconds = operator.cpu_seconds();
    eprintln!("All are Ready, at a peak of {:.1} MiB. Restarting the API server.", operator.peak_mib());
    operator.relist(plane).await;
    let peak_mib = operator.peak_mib();
    operator.stop().await;
    Use { cpu_seconds, peak_mib }
}
