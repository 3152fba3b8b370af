//! A real Prometheus on loopback, and promtool.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::plane::free_port;
use crate::process::scratch;
use crate::product::http_get;
use crate::tools::Debian;
use crate::{Object, Process, Scenario, eventually, until};

const PACKAGE: Debian = Debian(&["prometheus"]);

pub fn promtool() -> Command {
    PACKAGE.command("promtool")
}

/// It lasts until the scenario ends.
pub struct Prometheus {
    pub address: String,
    pub process: Arc<Process>,
}

impl Scenario {
    /// Starts a Prometheus with these `scrape_configs` and rule `groups`, and waits until it answers.
    pub async fn prometheus(&self, scrape_configs: Value, groups: Value) -> Prometheus {
        let folder = scratch("prometheus");
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.json"],
            "scrape_configs": scrape_configs,
        });
        for (name, content) in [("config.json", config), ("rules.json", json!({"groups": groups}))] {
            fs::write(folder.join(name), content.to_string()).expect("the file is written");
        }
        let mut command = PACKAGE.command("prometheus");
        let address = format!("127.0.0.1:{}", free_port());
        command.current_dir(folder).args(["--config.file=config.json", "--storage.tsdb.path=data"]);
        let process = self.spawn(command.arg(format!("--web.listen-address={address}")));
        until("Prometheus to be ready", async || {
            assert!(process.is_running(), "Prometheus ended");
            http_get(&address, "/-/ready").await.is_ok_and(|(code, _)| code == 200)
        })
        .await;
        Prometheus { address, process }
    }
}

#[derive(Debug)]
pub struct Sample {
    pub labels: Value,
    pub value: f64,
}

impl Prometheus {
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The present value of an expression that gives a vector.
    pub async fn query(&self, expression: &str) -> Vec<Sample> {
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let (code, body) = http_get(&self.address, &format!("/api/v1/query?query={encoded}")).await.expect("an answer");
        assert_eq!(code, 200, "{expression}: {body}");
        let answer: Value = serde_json::from_str(&body).expect("JSON");
        let sample = |series: &Value| Sample {
            labels: series["metric"].clone(),
            value: series.text("/value/1").parse().expect("a number"),
        };
        answer.items("/data/result").iter().map(sample).collect()
    }

    /// Waits until the expression gives samples, none of them NaN.
    pub async fn wait_for_data(&self, expression: &str) -> Vec<Sample> {
        eventually(&format!("data for {expression}"), async || {
            let samples = self.query(expression).await;
            (!samples.is_empty() && samples.iter().all(|sample| !sample.value.is_nan())).then_some(samples)
        })
        .await
    }
}
