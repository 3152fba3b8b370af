//! Shows the problem and its cure on a local control plane. It needs no cluster.

use std::sync::{Arc, Mutex};

use clap::Parser;
use ondelete_e2e::identity::{component_rules, shipped_rules};
use ondelete_e2e::members::{Answer, Members, PORT};
use ondelete_e2e::product::binary;
use ondelete_e2e::webhook::{Service, cluster_rules};
use ondelete_e2e::{Cluster, NODE, Object, POLICY, SET, Scenario, Scope, eventually, json, policy, scenario_on, tools};

/// Starts etcd, an API server and a controller manager on loopback, and rolls an OnDelete StatefulSet there.
#[derive(Parser)]
struct Args {
    /// Stay up afterwards and print a kubeconfig, so that you can try your own manifests
    #[arg(long)]
    keep: bool,
}

fn main() {
    let args = Args::parse();
    println!("Building ondelete, and starting a control plane. The first run downloads it.");
    binary();
    scenario_on(Cluster::Private, async |demo| {
        let service = Service::start().await;
        show_the_problem(demo).await;
        show_the_correction(demo, &service).await;
        show_a_rollout(demo).await;
        let _store = show_a_drain(demo).await;
        if args.keep {
            keep(demo).await;
        }
    });
}

async fn show_the_problem(demo: &Scenario) {
    println!("\n1. Create the OnDelete StatefulSet db. Its pods are stand-ins: no container runs.");
    demo.create_set("db", 3, json!({})).await;
    show_revisions(demo).await;

    println!("\n2. Change its image and delete each pod by hand. All are updated, yet currentRevision stays behind.");
    demo.set_image("db", "app:2").await;
    demo.roll_by_hand("db").await;
    demo.wait_for_pods("db").await;
    show_revisions(demo).await;
}

async fn show_the_correction(demo: &Scenario, service: &Service) {
    println!("\n3. Start the operator and give db a RolloutPolicy. It verifies each pod, and corrects the status.");
    let identity = demo.webhook_identity("operator").await;
    // With the rights for zones and restarts too, for those who stay to try them.
    demo.grant(&identity, Scope::Cluster, &[shipped_rules(), component_rules("reload"), cluster_rules()].concat())
        .await;
    let url = format!("--admission-url=https://127.0.0.1:{}", service.port);
    service.route_to(&[&demo.launch_replica(&identity.kubeconfig, &["--reload", &url]).await]);
    demo.apply(policy("db", json!({"minReadySeconds": 1}))).await;
    demo.wait_until_done("db").await;
    show_revisions(demo).await;
}

async fn show_a_rollout(demo: &Scenario) {
    println!("\n4. Change the image again. This time the operator replaces the pods, one by one.");
    let revision = demo.set_image("db", "app:3").await;
    let mut shown = String::new();
    eventually("the rollout to finish", async || {
        let policy = demo.get(POLICY, "db").await;
        (policy.text("/status/targets/0/updateRevision") == revision).then_some(())?;
        if policy.message() != shown {
            shown = policy.message().to_owned();
            println!("   {}  {:<14} {shown}", policy.text("/status/updated"), policy.reason());
        }
        policy.holds("Ready").then_some(())
    })
    .await;
    show_revisions(demo).await;
}

async fn show_a_drain(demo: &Scenario) -> Members {
    println!("\n5. Drain the node of store-0, which leads. Its policy covers drains, so it hands over first.");
    let store = Members::serve(demo, "store", 3).await;
    let leader = Arc::new(Mutex::new("store-0".to_owned()));
    let known = leader.clone();
    store.on("leader", move |asked| Answer::Status(if *known.lock().unwrap() == asked.pod { 200 } else { 503 }));
    store.on("hand-over", move |asked| {
        println!("   {} hands over to {}", asked.pod, asked.body);
        leader.lock().unwrap().clone_from(&asked.body);
        Answer::Status(200)
    });
    let node = demo.add_node("old", json!({})).await;
    demo.kubelet.place("store-0", &node);
    demo.create_set("store", 3, json!({})).await;
    demo.kubelet.place("store-0", &demo.kubelet.node);

    let probe = json!({"port": PORT, "path": "/leader", "expect": {"status": [200]}, "deny": {"status": [503]}});
    let request = json!({"port": PORT, "method": "POST", "path": "/hand-over", "body": "$(SUCCESSOR_NAME)"});
    let hand_over = json!({"name": "hand-over", "whenRole": "leader", "handOver": true, "http": request});
    let spec = json!({"covers": ["Drains"], "roles": [{"name": "leader", "http": probe}], "hooks": {"beforePod": [hand_over]}});
    demo.apply(policy("store", spec)).await;
    demo.wait_until_done("store").await;
    demo.wait_until_reached().await;

    println!("   $ kubectl drain {node}");
    let drained = demo.kubectl(&["drain", &node]).await;
    let refusals = drained.stderr.matches("waits for its turn").count();
    let last_line = drained.success().lines().last().unwrap_or_default().to_owned();
    println!("   {last_line}, after {refusals} refusals that kubectl retried by itself");
    demo.wait_until_done("store").await;
    demo.delete(NODE, &node).await;
    store
}

async fn show_revisions(demo: &Scenario) {
    let set = demo.get(SET, "db").await;
    let current = set.text("/status/currentRevision");
    let update = set.text("/status/updateRevision");
    let updated = set.number("/status/updatedReplicas");
    let replicas = set.number("/spec/replicas");
    let verdict = if current == update { "" } else { "  <- stale" };
    println!("   updated {updated}/{replicas}  updateRevision {update}  currentRevision {current}{verdict}");
}

async fn keep(demo: &Scenario) {
    let bin = ondelete_e2e::process::scratch("path");
    for (name, program) in [("kubectl", tools::kubectl().path()), ("ondelete", binary().to_owned())] {
        std::os::unix::fs::symlink(program, bin.join(name)).expect("a link in a new folder");
    }
    let labels = json!({"topology.kubernetes.io/zone": "a"});
    demo.patch(NODE, &demo.kubelet.node, json!({"metadata": {"labels": labels}, "spec": {"taints": null}})).await;
    println!(
        "\nThe control plane stays up until Ctrl-C, with one node, the webhook and `--reload`. In another terminal:\n"
    );
    println!("   export KUBECONFIG={} PATH={}:$PATH", demo.kubeconfig.display(), bin.display());
    println!("   kubectl rollout restart sts/db && kubectl get rop --watch");
    println!("\nThe tutorial in docs/first-rollout.md goes on from here.");
    let _ = tokio::signal::ctrl_c().await;
}
