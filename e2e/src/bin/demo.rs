//! Shows the problem and its cure on a local control plane. It needs no cluster.

use clap::Parser;
use ondelete_e2e::identity::{component_rules, shipped_rules};
use ondelete_e2e::product::binary;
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
        show_the_problem(demo).await;
        show_the_correction(demo).await;
        show_a_rollout(demo).await;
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

async fn show_the_correction(demo: &Scenario) {
    println!("\n3. Start the operator and give db a RolloutPolicy. It verifies each pod, and corrects the status.");
    let nodes = json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]});
    let identity = demo.identity("operator", &[]).await;
    // With the rights for zones and restarts too, for those who stay to try them.
    demo.grant(&identity, Scope::Cluster, &[shipped_rules(), component_rules("reload"), vec![nodes]].concat()).await;
    demo.launch(&identity.kubeconfig, &["--reload"]).await.wait_until_ready().await;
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
        "\nThe control plane stays up until Ctrl-C, with one node and `ondelete run --reload`. In another terminal:\n"
    );
    println!("   export KUBECONFIG={} PATH={}:$PATH", demo.kubeconfig.display(), bin.display());
    println!("   kubectl rollout restart sts/db && kubectl get rop --watch");
    let _ = tokio::signal::ctrl_c().await;
}
