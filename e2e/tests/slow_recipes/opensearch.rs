//! OpenSearch, with three nodes that hold data and may all become cluster manager.

use std::collections::HashSet;
use std::fs;

use ondelete_e2e::recipe::{Client, Witness};
use ondelete_e2e::*;

use crate::members::{Members, alone, from_conda, patiently, readable_copy};

const SET_NAME: &str = "opensearch";

#[test]
#[ignore = "slow: installs and starts three OpenSearch nodes"]
fn the_cluster_manager_goes_last_and_allocation_is_restored() {
    alone(async |t| {
        let cluster = OpenSearch::start(t).await;
        tokio::join!(
            cluster.0.roll_gracefully(t, "OpenSearch", cluster.clone()),
            patiently("allocation to be restricted", async || cluster.allocation().await == Some(json!("primaries"))),
        );
        assert_eq!(cluster.allocation().await, Some(Value::Null));
        cluster.wait_for_health("green").await;
    });
}

#[test]
#[ignore = "slow: installs and starts three OpenSearch nodes"]
fn a_turn_begins_on_settled_yellow_and_a_revert_in_mid_turn_restores_allocation() {
    alone(async |t| {
        let cluster = OpenSearch::start(t).await;
        // A fourth copy has nowhere to go, like a replica in a version upgrade.
        cluster.create_index("crowded", 3).await;
        cluster.wait_for_health("yellow").await;
        let witness = Witness::start(cluster.clone()).await;
        let set_heap = async |variable: Value| {
            t.change_template(SET_NAME, json!({"spec": {"containers": [{"name": SET_NAME, "env": [variable]}]}})).await
        };
        let original = t.get(SET, SET_NAME).await.text("/status/updateRevision").to_owned();

        let faulty = set_heap(json!({"name": "HEAP", "value": "1k"})).await;
        let crashes =
            |pod: &Value| pod.revision() == faulty && pod.number("/status/containerStatuses/0/restartCount") > 0;
        patiently("the new pod to crash", async || t.list(POD).await.iter().any(crashes)).await;
        assert_eq!(cluster.allocation().await, Some(json!("primaries")));

        assert_eq!(set_heap(json!({"name": "HEAP", "$patch": "delete"})).await, original);
        t.wait_until_rolled(SET_NAME, &original).await;
        assert_eq!(cluster.allocation().await, Some(Value::Null));
        let delete = cluster.0.ask(0, "DELETE", "/crowded", Value::Null);
        delete.await.expect("the index is deleted");
        cluster.wait_for_health("green").await;

        let outcome = witness.finish().await;
        let removals = t.removals().await;
        println!("OpenSearch, reverted: removed {}; {outcome}", removals.join(", "));
        assert_eq!((outcome.lost, outcome.leaders.len()), (0, 1));
        assert_eq!(removals, [removals[0].as_str(); 2], "only the crashing pod is replaced again");
    });
}

#[derive(Clone)]
struct OpenSearch(Members);

impl OpenSearch {
    /// A green cluster under the recipe, whose manager is not the first pod.
    async fn start(t: &Scenario) -> Self {
        let program = from_conda("opensearch", "3.5.0").path();
        let prefix = readable_copy(program.ancestors().nth(2).expect("a conda prefix"));
        fs::create_dir_all(prefix.join("libexec/opensearch/plugins")).unwrap();
        let members = Members::new(t, SET_NAME, 9200);
        let seeds = members.addresses.map(|address| format!("\"{address}:9300\"")).join(", ");
        let image = Image::default().env("PREFIX", &prefix.to_string_lossy()).env("SEEDS", &seeds).env("HEAP", "256m");
        members.start(t, image, include_str!("servers/opensearch.sh"), "/").await;

        let cluster = Self(members);
        cluster.wait_for_health("green").await;
        // A manager that may not vote steps down.
        let exclusions = "/_cluster/voting_config_exclusions";
        for (method, query) in [("POST", "node_names=opensearch-0"), ("DELETE", "wait_for_removal=false")] {
            let path = format!("{exclusions}?{query}");
            patiently(&path, async || cluster.0.ask(1, method, &path, Value::Null).await.is_some()).await;
        }
        cluster.create_index("numbers", 1).await;
        cluster.wait_for_health("green").await;
        cluster.0.manage(t, "opensearch").await;
        cluster
    }

    async fn create_index(&self, name: &str, replicas: usize) {
        let settings = json!({"settings": {"number_of_shards": 3, "number_of_replicas": replicas, "max_result_window": 1_000_000}});
        self.0.ask(0, "PUT", &format!("/{name}"), settings).await.expect("the index is created");
    }

    async fn wait_for_health(&self, status: &str) {
        patiently(&format!("three nodes and {status} health"), async || {
            let health = self.0.get(0, "/_cluster/health").await.unwrap_or_default();
            health["status"] == status && health["number_of_nodes"] == 3
        })
        .await;
    }

    /// Null at the default. None if no node answers.
    async fn allocation(&self) -> Option<Value> {
        for ordinal in 0..3 {
            if let Some(settings) = self.0.get(ordinal, "/_cluster/settings?flat_settings=true").await {
                return Some(settings["persistent"]["cluster.routing.allocation.enable"].clone());
            }
        }
        None
    }
}

impl Client for OpenSearch {
    async fn write(&self, number: u64) -> bool {
        let path = format!("/numbers/_doc/{number}");
        self.0.ask(number as usize % 3, "PUT", &path, json!({})).await.is_some()
    }

    async fn stored(&self) -> Option<HashSet<u64>> {
        self.0.ask(0, "POST", "/numbers/_refresh", Value::Null).await?;
        let search = "/numbers/_search?size=1000000&_source=false&allow_partial_search_results=false";
        let found = self.0.get(0, search).await?;
        found.items("/hits/hits").iter().map(|hit| hit.text("/_id").parse().ok()).collect()
    }

    async fn leader(&self) -> Option<String> {
        let path = "/_cat/cluster_manager?format=json&local=true";
        self.0.claimant(path, |name, answer| answer.text("/0/node") == name).await
    }
}
