//! A container as a plain process: started, probed, restarted and stopped as a kubelet would.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::environment::{self, Image};
use super::fate::{Fate, State};
use crate::objects::Object;
use crate::process::{Output, Process};
use crate::product::http_get;
use crate::{Api, api::Refusal};

/// Every process that was a container, under `pod/container`.
pub(super) type Started = Arc<Mutex<Vec<(String, Arc<Process>)>>>;

pub(super) struct Container {
    pod: Value,
    spec: Value,
    address: Ipv4Addr,
    folder: PathBuf,
    variables: BTreeMap<String, String>,
}

impl Container {
    /// Fails while a Secret or ConfigMap that it needs is missing.
    pub async fn prepare(
        api: &Api,
        pod: &Value,
        spec: &Value,
        image: &Image,
        address: Ipv4Addr,
        folder: PathBuf,
    ) -> Result<Self, Refusal> {
        let mut pod = pod.clone();
        pod["status"]["podIP"] = address.to_string().into();
        let variables = environment::variables(api, &pod, spec, image, &folder).await?;
        Ok(Self { pod, spec: spec.clone(), address, folder, variables })
    }

    /// Runs a command as `kubectl exec` would.
    pub async fn exec(&self, words: &[String]) -> Output {
        ended(&Process::spawn(&self.command(words))).await
    }

    /// Ends when the container has ended for good.
    pub async fn supervise(self, report: impl Fn(State), mut stop: watch::Receiver<Option<Duration>>, all: Started) {
        let words = [self.words("/command"), self.words("/args")].concat();
        for restarts in 0.. {
            let process = Arc::new(Process::spawn(&self.command(&words)));
            let _killer = KillOnDrop(process.clone());
            all.lock().unwrap().push((format!("{}/{}", self.pod.name(), self.spec.text("/name")), process.clone()));
            let report = |fate| report(State { fate, restarts });
            let code = tokio::select! {
                output = ended(&process) => output.code,
                () = self.probe(&report) => unreachable!("probing has no end"),
                grace = told_to_stop(&mut stop) => {
                    report(Fate::Unready);
                    return report(Fate::Exited(terminate(&process, grace).await.unwrap_or(KILLED)));
                }
            };
            let code = code.unwrap_or(KILLED);
            // A native sidecar has a policy of its own.
            let policy = self.spec["restartPolicy"].as_str().unwrap_or(self.pod.text("/spec/restartPolicy"));
            match (policy, code) {
                ("Never", _) | ("OnFailure", 0) => return report(Fate::Exited(code)),
                _ => report(Fate::CrashLoop),
            }
            if timeout(Duration::from_secs(1), told_to_stop(&mut stop)).await.is_ok() {
                return report(Fate::Exited(code));
            }
        }
    }

    fn words(&self, pointer: &str) -> Vec<String> {
        let words = self.spec.items(pointer).iter().filter_map(Value::as_str);
        words.map(|word| environment::expand(word, &self.variables)).collect()
    }

    fn command(&self, words: &[String]) -> Command {
        let user = [self.spec.number("/securityContext/runAsUser"), self.pod.number("/spec/securityContext/runAsUser")];
        let mut command = Command::new("/usr/bin/env");
        // Anybody but root is no root already, and can't become another.
        if let Some(user) = user.into_iter().find(|user| *user != 0 && Uid::effective().is_root()) {
            let id = u32::try_from(user).ok();
            std::os::unix::fs::chown(&self.folder, id, id).expect("the data folder changes hands");
            command.args(["setpriv", "--clear-groups", &format!("--reuid={user}"), &format!("--regid={user}")]);
        }
        for key in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
            command.env_remove(key);
        }
        command.args(words).envs(&self.variables).current_dir(&self.folder);
        command
    }

    async fn probe(&self, report: &impl Fn(Fate)) {
        let probe = &self.spec["readinessProbe"];
        if probe.is_null() {
            report(Fate::Ready);
            return std::future::pending().await;
        }
        let seconds = |field| Duration::from_secs(probe.number(field) as u64);
        report(Fate::Unready);
        sleep(seconds("/initialDelaySeconds")).await;
        let mut passes = 0;
        let mut failures = 0;
        loop {
            let passed = timeout(seconds("/timeoutSeconds"), self.passes(probe)).await == Ok(true);
            (passes, failures) = if passed { (passes + 1, 0) } else { (0, failures + 1) };
            if passes == probe.number("/successThreshold") {
                report(Fate::Ready);
            } else if failures == probe.number("/failureThreshold") {
                report(Fate::Unready);
            }
            sleep(seconds("/periodSeconds")).await;
        }
    }

    /// HTTP probes are plain: there is no HTTPS.
    async fn passes(&self, probe: &Value) -> bool {
        let address = |port: &Value| {
            let named = self.spec.items("/ports").iter().find(|known| known["name"] == *port);
            format!("{}:{}", self.address, named.map_or(port, |known| &known["containerPort"]))
        };
        if let Some(get) = probe.get("httpGet") {
            http_get(&address(&get["port"]), get.text("/path")).await.is_ok_and(|(code, _)| (200..400).contains(&code))
        } else if let Some(socket) = probe.get("tcpSocket") {
            TcpStream::connect(address(&socket["port"])).await.is_ok()
        } else {
            self.exec(&self.words("/readinessProbe/exec/command")).await.code == Some(0)
        }
    }
}

const KILLED: i32 = 137;

struct KillOnDrop(Arc<Process>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill();
    }
}

/// Gives the grace period.
async fn told_to_stop(stop: &mut watch::Receiver<Option<Duration>>) -> Duration {
    stop.wait_for(Option::is_some).await.ok().and_then(|grace| *grace).unwrap_or_default()
}

/// SIGTERM goes to the first process alone, as in a container.
async fn terminate(process: &Process, grace: Duration) -> Option<i32> {
    if process.is_running() {
        let _ = kill(Pid::from_raw(process.id()), Signal::SIGTERM);
    }
    let code = timeout(grace, ended(process)).await.ok().and_then(|output| output.code);
    process.kill();
    code
}

async fn ended(process: &Process) -> Output {
    loop {
        if let Some(output) = process.output() {
            return output;
        }
        sleep(Duration::from_millis(20)).await;
    }
}
