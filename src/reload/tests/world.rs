//! One workload and its resources, with a clock, resource versions and field managers.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::Parser;
use jiff::Timestamp;
use serde_json::{Value, from_value, json};

use crate::cluster::FIELD_MANAGER;
use crate::reload::ReloadOptions;
use crate::reload::decide::{Decision, LastRollout, Memory, Notice, Situation, decide, restart_notice};
use crate::reload::key::Key;
use crate::reload::record::{Item, RECORD_ANNOTATION, STAMP_ANNOTATION};
use crate::reload::source::{Source, SourceId};
use crate::reload::survey::candidates;
use crate::reload::workload::{Workload, WorkloadId, WorkloadKind};

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

pub const AUTO: (&str, &str) = ("R/auto", "true");
pub const SECRET: &str = "secret/db";
pub const CONFIG: &str = "configmap/app";
pub const STRATEGIES: [&str; 2] = ["--reload-strategy=annotations", "--reload-strategy=env-vars"];

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: ReloadOptions,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    Lands,
    Fails,
    LosesReply,
}

pub struct World {
    pub id: WorkloadId,
    pub workload: Value,
    pub sources: BTreeMap<SourceId, Value>,
    /// The SecretProviderClassPodStatuses of every class.
    pub mounts: BTreeMap<&'static str, Value>,
    pub key: Key,
    pub now: Timestamp,
    /// When each restart was written, and for what.
    pub restarts: Vec<(Timestamp, Vec<SourceId>)>,
    pub notices: Vec<Notice>,
    pub writes: usize,
    /// By name.
    pub jobs: BTreeMap<String, Value>,
    options: ReloadOptions,
    memory: Memory,
    version: u64,
    /// A template that comes back has the revision that it had before.
    revisions: BTreeMap<String, Timestamp>,
    template_version: Option<u64>,
}

pub fn options(flags: &[&str]) -> ReloadOptions {
    Flags::parse_from(["ondelete"].iter().chain(flags)).options
}

pub fn id(name: &str) -> SourceId {
    Item::parse(name).unwrap().source
}

pub fn in_full(annotation: &str) -> String {
    annotation.replace("R/", "reloader.stakater.com/")
}

/// A pod whose one container has these fields.
pub fn pod(mut container: Value) -> Value {
    container["name"] = json!("main");
    json!({"containers": [container]})
}

/// A pod that needs the whole of `SECRET` and `CONFIG`.
pub fn uses_both() -> Value {
    pod(json!({"envFrom": [{"secretRef": {"name": "db"}}, {"configMapRef": {"name": "app"}}]}))
}

impl World {
    /// `SECRET` and `CONFIG` exist, with the keys `a` and `b`. The operator has not looked yet.
    pub fn unseen(annotations: &[(&str, &str)], pod: Value, flags: &[&str]) -> Self {
        let mut world = Self {
            id: WorkloadId { namespace: "shop".into(), kind: WorkloadKind::Deployment, name: "web".into() },
            workload: json!({"metadata": {"uid": "uid-1", "annotations": {}}}),
            sources: BTreeMap::new(),
            mounts: BTreeMap::new(),
            key: Key::new(&[1; 32]),
            now: "2026-01-01T00:00:00Z".parse().unwrap(),
            restarts: Vec::new(),
            notices: Vec::new(),
            writes: 0,
            jobs: BTreeMap::new(),
            options: options(flags),
            memory: Memory::default(),
            version: 0,
            revisions: BTreeMap::new(),
            template_version: None,
        };
        [SECRET, CONFIG].iter().for_each(|name| world.create(name, "first"));
        world.change_template(|template| *template = json!({"spec": pod}));
        annotations.iter().for_each(|(key, value)| world.annotate(key, Some(value)));
        world.idle(10);
        world
    }

    pub fn new(annotations: &[(&str, &str)], pod: Value, flags: &[&str]) -> Self {
        let mut world = Self::unseen(annotations, pod, flags);
        assert_eq!(world.settle(), 0, "the first look restarts nothing");
        world
    }

    pub fn automatic() -> Self {
        Self::new(&[AUTO], uses_both(), &[])
    }

    fn next_version(&mut self) -> Value {
        self.version += 1;
        json!(self.version.to_string())
    }

    pub fn create(&mut self, name: &str, value: &str) {
        self.sources.insert(id(name), json!({"metadata": {"creationTimestamp": self.now}, "data": {"b": value}}));
        self.set(name, "a", value);
    }

    pub fn delete(&mut self, name: &str) {
        self.sources.remove(&id(name)).unwrap();
    }

    /// A write that leaves the time in `managedFields` alone.
    pub fn touch(&mut self, name: &str, change: impl FnOnce(&mut Value)) {
        let version = self.next_version();
        let source = self.sources.get_mut(&id(name)).unwrap();
        source["metadata"]["resourceVersion"] = version;
        change(source);
    }

    pub fn set(&mut self, name: &str, key: &str, value: &str) {
        let managers = json!([{"manager": "kubectl", "time": self.now, "fieldsV1": {"f:data": {}}}]);
        self.touch(name, |source| {
            source["data"][key] = json!(value);
            source["metadata"]["managedFields"] = managers;
        });
    }

    /// Gives the key `a` a value that it never had.
    pub fn edit(&mut self, name: &str) {
        self.set(name, "a", &format!("value-{}", self.version));
    }

    pub fn remove_key(&mut self, name: &str, key: &str) {
        self.touch(name, |source| _ = source["data"].as_object_mut().unwrap().remove(key));
    }

    pub fn mark(&mut self, name: &str, key: &str, value: &str) {
        self.touch(name, |source| source["metadata"]["annotations"][in_full(key)] = json!(value));
    }

    pub fn annotate(&mut self, key: &str, value: Option<&str>) {
        self.workload["metadata"]["resourceVersion"] = self.next_version();
        let annotations = self.workload["metadata"]["annotations"].as_object_mut().unwrap();
        match value {
            Some(value) => annotations.insert(in_full(key), json!(value)),
            None => annotations.remove(&in_full(key)),
        };
    }

    pub fn write_record(&mut self, text: Option<&str>, manager: &str) {
        self.annotate(RECORD_ANNOTATION, text);
        let fields = json!({"f:metadata": {"f:annotations": {format!("f:{RECORD_ANNOTATION}"): {}}}});
        self.workload["metadata"]["managedFields"] = json!([{"manager": manager, "fieldsV1": fields}]);
    }

    pub fn record(&self) -> Option<String> {
        self.workload["metadata"]["annotations"][RECORD_ANNOTATION].as_str().map(str::to_owned)
    }

    pub fn template(&self) -> &Value {
        &self.workload["spec"]["template"]
    }

    pub fn change_template(&mut self, change: impl FnOnce(&mut Value)) {
        change(&mut self.workload["spec"]["template"]);
        self.workload["metadata"]["resourceVersion"] = self.next_version();
        self.template_version = Some(self.version);
        self.revisions.entry(self.template().to_string()).or_insert(self.now);
    }

    pub fn new_image(&mut self) {
        let image = format!("web:{}", self.version);
        self.change_template(|template| template["spec"]["containers"][0]["image"] = json!(image));
    }

    /// The values of all stamps, under either strategy.
    pub fn stamps(&self) -> Vec<String> {
        let variables = self.template()["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
        let values = variables.filter(|entry| is_stamp(entry)).map(|entry| &entry["value"]);
        let values = values.chain([&self.template()["metadata"]["annotations"][STAMP_ANNOTATION]]);
        values.filter_map(Value::as_str).map(str::to_owned).collect()
    }

    pub fn strip_stamps(&mut self) {
        self.change_template(|template| {
            template.as_object_mut().unwrap().remove("metadata");
            if let Some(Value::Array(env)) = template["spec"]["containers"][0].get_mut("env") {
                env.retain(|entry| !is_stamp(entry));
            }
        });
    }

    pub fn crash(&mut self) {
        self.memory = Memory::default();
        self.template_version = None;
    }

    /// Time passes, and the operator does not look.
    pub fn idle(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }

    pub fn decision(&self) -> Decision {
        let workload: Workload = from_value(self.workload.clone()).unwrap();
        let read = |id: &SourceId| {
            let mounts = self.mounts.values().map(|mount| from_value(mount.clone()).unwrap()).collect();
            self.sources.get(id).map(|source| Source { mounts, ..from_value(source.clone()).unwrap() })
        };
        let wanted = candidates(self.id.kind, &workload, &self.options, self.sources.keys().cloned().collect());
        let sources = wanted.into_iter().map(|id| (id.clone(), read(&id))).collect();
        let Self { id, key, options, now, template_version, .. } = self;
        let mut situation =
            Situation { id, workload: &workload, sources: &sources, rollout: None, key, options, now: *now };
        let decision = decide(&situation, &self.memory);
        if decision.restarts_for.is_empty() || matches!(id.kind, WorkloadKind::Rollout | WorkloadKind::CronJob) {
            return decision;
        }
        let created = self.revisions[&self.template().to_string()];
        situation.rollout = Some(LastRollout { created, template_version: *template_version });
        decide(&situation, &self.memory)
    }

    fn patch_spec(&mut self, patch: &Value) {
        let by_name = self.id.kind != WorkloadKind::Rollout;
        if let Some(of_template) = patch.get("template") {
            self.change_template(|template| merge(template, of_template, by_name));
        } else if patch.is_object() {
            merge(&mut self.workload["spec"], patch, by_name);
        }
    }

    /// Makes it a CronJob with the same pod.
    pub fn into_cron_job(mut self) -> Self {
        self.id.kind = WorkloadKind::CronJob;
        let job = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"template": self.template()}});
        self.workload["spec"] = json!({"schedule": "@daily", "jobTemplate": job});
        self
    }

    /// Returns when the operator looks next: at once after a write, since a watch shows it.
    pub fn reconcile(&mut self, write: Write) -> Option<Timestamp> {
        let Decision { patch, job, restarts_for, notices, memory, wake_at } = self.decision();
        let restarts = !restarts_for.is_empty();
        assert_eq!(restarts, job.is_some() || patch.as_ref().is_some_and(|patch| patch.get("spec").is_some()));
        self.jobs.extend(job.iter().map(|job| (job["metadata"]["name"].as_str().unwrap().to_owned(), job.clone())));
        if let Some(patch) = patch.as_ref().filter(|_| write != Write::Fails) {
            assert_eq!(patch["metadata"]["resourceVersion"], self.workload["metadata"]["resourceVersion"]);
            self.writes += 1;
            self.write_record(patch["metadata"]["annotations"].get(RECORD_ANNOTATION).unwrap().as_str(), FIELD_MANAGER);
            if restarts {
                self.patch_spec(&patch["spec"]);
                self.restarts.push((self.now, restarts_for.clone()));
            }
        }
        if patch.is_none() || write == Write::Lands {
            self.memory = memory;
            self.notices
                .extend(notices.into_iter().chain(restarts.then(|| restart_notice(&restarts_for, job.as_ref()))));
        }
        patch.map(|_| self.now).or(wake_at)
    }

    /// The operator looks now, and then only when it has asked to. Returns the number of restarts.
    pub fn run(&mut self, seconds: u64) -> usize {
        let end = self.now + Duration::from_secs(seconds);
        let before = self.restarts.len();
        for _ in 0..8 {
            let Some(next) = self.reconcile(Write::Lands).filter(|next| *next <= end) else {
                self.now = end;
                return self.restarts.len() - before;
            };
            self.now = next;
        }
        panic!("it does not come to rest: {}", self.workload);
    }

    pub fn settle(&mut self) -> usize {
        self.run(3600)
    }

    pub fn restarts_after_edit(&mut self, name: &str) -> usize {
        self.edit(name);
        self.settle()
    }

    pub fn said(&self, reason: &str) -> Vec<&Notice> {
        self.notices.iter().filter(|notice| notice.reason == reason).collect()
    }
}

fn is_stamp(variable: &Value) -> bool {
    variable["name"].as_str().is_some_and(|name| name.starts_with("STAKATER_"))
}

/// A merge patch, or with `by_name` a strategic one.
fn merge(target: &mut Value, patch: &Value, by_name: bool) {
    match (target, patch) {
        (target, Value::Object(fields)) => {
            fields.iter().for_each(|(key, value)| merge(&mut target[key], value, by_name))
        }
        (Value::Array(list), Value::Array(entries)) if by_name => {
            for entry in entries {
                match list.iter_mut().find(|known| known["name"] == entry["name"]) {
                    Some(known) => merge(known, entry, by_name),
                    None => list.push(entry.clone()),
                }
            }
        }
        (target, value) => *target = value.clone(),
    }
}
