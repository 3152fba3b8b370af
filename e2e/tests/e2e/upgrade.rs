//! The released binary stops in mid-rollout, and today's goes on from what that one has stored.

use std::path::Path;
use std::process::Command;

use futures::future::join_all;
use ondelete_e2e::identity::{component_rules, shipped_rules};
use ondelete_e2e::members::{Answer, Members, PORT};
use ondelete_e2e::process::{run_blocking, scratch};
use ondelete_e2e::*;

use crate::common::*;
use crate::steps::cron_job;

/// Where a set's rollout is when the released binary stops. Each has a set of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stop {
    BeforePod,
    AfterRemoval,
    AfterPod,
    AfterRollout,
    /// As `BeforePod`, and then the policy is deleted while no operator runs.
    Deleted,
}

impl Stop {
    const ALL: [Self; 5] = [Self::BeforePod, Self::AfterRemoval, Self::AfterPod, Self::AfterRollout, Self::Deleted];

    fn set(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The pod that goes first.
    fn pod(self) -> String {
        format!("{}-1", self.set())
    }

    /// The hook that the released binary gets no reply to.
    fn hook(self) -> Option<&'static str> {
        match self {
            Self::BeforePod | Self::Deleted => Some("flush"),
            Self::AfterRemoval => None,
            Self::AfterPod => Some("verify"),
            Self::AfterRollout => Some("announce"),
        }
    }

    /// What the released binary sends.
    fn before(self) -> &'static [&'static str] {
        match self {
            Self::BeforePod | Self::Deleted | Self::AfterRemoval => &STORY[..3],
            Self::AfterPod => &STORY[..4],
            Self::AfterRollout => &STORY[..10],
        }
    }

    /// What today's binary must send: the hook that was cut short once more, and then the rest.
    fn after(self) -> &'static [&'static str] {
        match self {
            Self::BeforePod => &STORY[2..],
            Self::AfterRemoval | Self::AfterPod => &STORY[3..],
            Self::AfterRollout => &STORY[9..],
            Self::Deleted => &["/undrain?pod=1&ticket=ticket-1", "/close?silence=silence-7"],
        }
    }
}

/// The requests of a rollout of two pods that nothing interrupts.
const STORY: [&str; 11] = [
    "/open",
    "/drain?pod=1",
    "/flush?pod=1",
    "/verify?pod=1",
    "/undrain?pod=1&ticket=ticket-1",
    "/drain?pod=0",
    "/flush?pod=0",
    "/verify?pod=0",
    "/undrain?pod=0&ticket=ticket-0",
    "/announce",
    "/close?silence=silence-7",
];

fn hook(name: &str, query: &str, more: Value) -> Value {
    // A hook that hangs is not sent again before the stop, however slow the machine is.
    merged(json!({"name": name, "timeout": "10m", "http": {"port": PORT, "path": format!("/{name}{query}")}}), more)
}

fn spec() -> Value {
    let pod = "?pod=$(POD_ORDINAL)";
    // No pod has the role, so these never run. They bring the other kinds of step into the stored digest.
    let idle = |name: &str, step: Value| merged(json!({"name": name, "whenRole": "leader"}), step);
    let check = json!({"http": {"port": PORT, "expect": {"jsonPath": "$.peers[*]", "count": {"min": 1}}}});
    json!({
        "roles": [{"name": "leader", "selector": {"matchLabels": {"role": "leader"}}}],
        "hooks": {
            "beforeRollout": [hook("open", "", json!({"http": {"capture": {"SILENCE": "$.id"}}}))],
            "beforePod": [
                hook("drain", pod, json!({"http": {"capture": {"TICKET": "$.id"}}})),
                hook("flush", pod, json!({})),
            ],
            "afterPod": [
                hook("verify", pod, json!({})),
                idle("command", json!({"exec": {"command": ["true"]}, "until": check})),
                idle("backup", json!({"job": {"fromCronJob": "backup"}})),
                idle("rest", json!({"delay": "1s"})),
                hook("undrain", &format!("{pod}&ticket=$(TICKET)"), json!({"always": true})),
            ],
            "afterRollout": [
                hook("announce", "", json!({})),
                hook("close", "?silence=$(SILENCE)", json!({"always": true})),
            ],
        },
    })
}

fn story(db: &Members) -> Vec<String> {
    db.all_asked().into_iter().map(|asked| asked.path).collect()
}

async fn removals(t: &Scenario, stop: Stop) -> Vec<audit::Request> {
    let mut removals = t.landed(audit::Request::is_removal).await;
    removals.retain(|removal| removal.name.starts_with(&format!("{}-", stop.set())));
    removals
}

async fn start(t: &Scenario, program: &Path, identity: &Identity) -> Operator {
    let arguments = ["--watch-namespace", &t.namespace, "--allow-exec", "--allow-jobs"];
    let operator = t.launch_program(program, &identity.kubeconfig, &arguments).await;
    operator.wait_until_ready().await;
    operator
}

/// Starts a rollout, and holds it at `stop`.
async fn roll_until(t: &Scenario, stop: Stop) -> Members {
    let set = stop.set();
    let db = Members::serve(t, &set, 2).await;
    db.answer("open", Answer::Json(json!({"id": "silence-7"})));
    db.on("drain", |asked| Answer::Json(json!({"id": asked.path.replace("/drain?pod=", "ticket-")})));
    t.create_set(&set, 2, parallel()).await;
    t.apply(policy(&set, spec())).await;
    t.wait_until_done(&set).await;
    if let Some(hook) = stop.hook() {
        db.answer(hook, Answer::Hang);
        t.set_image(&set, "app:2").await;
        db.wait_until_asked(hook, 1).await;
    } else {
        t.kubelet.hold_termination(&stop.pod(), Hold::Unready);
        t.set_image(&set, "app:2").await;
        t.wait_for(POD, &stop.pod(), "removed", Object::is_terminating).await;
    }
    db
}

/// While no operator runs: checks that the rollout is where it should be, and takes away what held it.
async fn let_go(t: &Scenario, stop: Stop, db: &Members) {
    assert_eq!(story(db), stop.before(), "{stop:?}");
    assert_eq!(removals(t, stop).await.is_empty(), stop.hook() == Some("flush"), "{stop:?}");
    assert_eq!(t.get(POLICY, &stop.set()).await["metadata"]["finalizers"], json!(["ondelete.dev/clean-up"]));
    db.forget_requests();
    match stop.hook() {
        Some(hook) => db.answer(hook, Answer::Status(200)),
        None => t.kubelet.release(&stop.pod()),
    }
    if stop == Stop::Deleted {
        // Clean-up waits out the timeout of a request that an earlier process may have sent.
        let mut before_pod = spec()["hooks"]["beforePod"].take();
        before_pod[1]["timeout"] = json!("1s");
        t.change_policy(&stop.set(), json!({"hooks": {"beforePod": before_pod}})).await;
        t.delete(POLICY, &stop.set()).await;
    }
}

async fn finishes(t: &Scenario, stop: Stop, db: &Members) {
    let set = stop.set();
    if stop == Stop::Deleted {
        until("the policy to go", async || t.try_get(POLICY, &set).await.is_err_and(|it| it.code == 404)).await;
        assert_eq!(story(db), stop.after(), "{stop:?}");
        assert!(removals(t, stop).await.is_empty());
        return;
    }
    t.wait_until_done(&set).await;
    t.wait_for(POLICY, &set, "released", |policy| policy.items("/metadata/finalizers").is_empty()).await;
    assert_eq!(story(db), stop.after(), "{stop:?}");
    wait_for_true_status(t, &set).await;

    let removals = removals(t, stop).await;
    let removed: Vec<_> = removals.iter().map(|removal| removal.name.clone()).collect();
    assert_eq!(removed, [stop.pod(), format!("{set}-0")]);
    for clean_up in db.asked("undrain") {
        let removal = removals.iter().find(|removal| removal.name == clean_up.pod).unwrap();
        assert!(removal.received_at < clean_up.at, "{} was cleaned up before its removal", clean_up.pod);
    }
}

fn upgrade(between: impl AsyncFnOnce(&Scenario)) {
    // Both are built before any deadline runs.
    let old = released::binary();
    let new = product::binary();
    scenario_on(Cluster::PrivateWithReleasedCrd, async |t| {
        let rules = [shipped_rules(), component_rules("exec"), component_rules("jobs")].concat();
        let identity = t.identity("operator", &rules).await;
        // No pod has the role that its hook is for, but the preflight looks it up.
        t.apply(cron_job("backup", "app:1")).await;
        let operator = start(t, old, &identity).await;
        let sets = join_all(Stop::ALL.map(async |stop| (stop, roll_until(t, stop).await))).await;
        operator.signal(Signal::SIGTERM);
        operator.finish().await.success();

        between(t).await;
        for (stop, db) in &sets {
            let_go(t, *stop, db).await;
        }
        start(t, new, &identity).await;
        for (stop, db) in &sets {
            finishes(t, *stop, db).await;
        }
    });
}

#[test]
fn todays_binary_finishes_the_released_ones_turns_under_the_released_crd() {
    upgrade(async |_| {});
}

#[test]
fn todays_binary_finishes_the_released_ones_turns_under_todays_crd() {
    upgrade(async |t| t.plane.upgrade_crd().await);
}

#[test]
fn a_new_field_is_known_as_soon_as_the_harness_has_upgraded_the_crd() {
    scenario_on(Cluster::PrivateWithoutCrd, async |t| {
        let mut older = objects::from_yaml(&released::crd()).remove(0);
        let fields = older.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties").unwrap();
        fields.as_object_mut().unwrap().remove("paused").unwrap();
        t.apply(older).await;
        until("the older CRD", async || t.try_apply(policy("db", json!({}))).await.is_ok()).await;
        let paused = policy("db", json!({"paused": true}));
        assert!(t.try_apply(paused.clone()).await.unwrap_err().message.contains("paused"));

        t.plane.upgrade_crd().await;
        assert_eq!(t.apply(paused).await["spec"]["paused"], true);
    });
}

#[test]
fn the_released_build_is_not_todays_binary() {
    let version = |program: &Path| run_blocking(Command::new(program).arg("--version")).unwrap();
    assert!(version(released::binary()).ends_with("+released\n"));
    assert!(!version(product::binary()).contains("released"));
}

#[test]
fn a_checkout_without_history_is_refused_though_a_build_is_cached() {
    assert!(released::binary().exists());
    let folder = scratch("checkouts");
    let script = "mkdir plain; git init -q origin
                  git -C origin -c user.name=test -c user.email=test@e2e.invalid -c commit.gpgSign=false \
                      commit -q --allow-empty -m later
                  git clone -q --depth 1 \"file://$PWD/origin\" shallow";
    let mut shell = Command::new("sh");
    // A git hook that runs the tests sets these, and they would point git at the real checkout.
    shell.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    run_blocking(shell.args(["-ec", script]).current_dir(&folder)).unwrap();
    for checkout in [folder.join("plain"), folder.join("shallow")] {
        for error in [released::try_binary(&checkout).unwrap_err(), released::try_crd(&checkout).unwrap_err()] {
            let text = error.to_string();
            assert!(text.contains("need git history") && text.contains(released::COMMIT), "{text}");
        }
    }
}
