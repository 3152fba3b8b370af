//! Puts the planner's preview of a rollout into words: all of it for `plan`, and single pieces for reports.

use jiff::ZonedDateTime;

use crate::api::{
    AmountText, Cause, Checkpoint, Each, HOLD_ANNOTATION, HOLD_RELOAD_ANNOTATION, PolicySpec, Removal, SetKind, Step,
    StepCause, StepList,
};
use crate::model::Snapshot;
use crate::plan::preview::{Preview, Stop};
use crate::text::{excerpt, some_of};

/// A step's action is cut to this many bytes, so that it fits its line.
const LONGEST_ACTION: usize = 48;

/// The whole rollout in order, a line for each removal, step and checkpoint.
pub fn describe(preview: &Preview, snapshot: &Snapshot) -> Vec<String> {
    let spec = &snapshot.policy.resolved_spec();
    let mut lines = introduction(preview, snapshot, spec);
    lines.push(String::new());
    // Pods that are not outdated may go before the rollout begins, or with no rollout at all.
    let rollout_begins_at = preview.stops.iter().take_while(|stop| !stop.outdated).count();
    let (before, within) = preview.stops.split_at(rollout_begins_at);
    lines.extend(turns(preview, snapshot, spec, before, 1));
    if preview.any_outdated {
        lines.extend(steps("beforeRollout", &spec.hooks.before_rollout));
    }
    lines.extend(turns(preview, snapshot, spec, within, before.len() + 1));
    lines.extend(ending(preview, spec, snapshot.policy.kind()));
    lines
}

fn turns(
    preview: &Preview,
    snapshot: &Snapshot,
    spec: &PolicySpec,
    stops: &[Stop],
    first_number: usize,
) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for (number, stop) in (first_number..).zip(stops) {
        lines.extend(headings(preview, spec, stop));
        lines.extend(turn(snapshot, spec, stop, number));
    }
    lines
}

/// What keeps a budget above one from being used at once.
fn why_one_at_a_time(snapshot: &Snapshot, spec: &PolicySpec) -> Option<String> {
    let waits_for_each_pod = |gate: &&Step| !gate.overlap && gate.each.is_none_or(|each| each == Each::Pod);
    if let Some(gate) = spec.gates.iter().find(waits_for_each_pod) {
        return Some(format!("gate {} has no overlap, and waits for the pod before to go", gate.name));
    }
    let ordered = snapshot.workloads.iter().find(|workload| workload.set.ordered_ready)?;
    let has_hooks = !spec.hooks.before_pod.is_empty();
    has_hooks.then(|| format!("{} is OrderedReady, and the policy has beforePod hooks", ordered.set.name))
}

fn introduction(preview: &Preview, snapshot: &Snapshot, spec: &PolicySpec) -> Vec<String> {
    let budget = preview.budgets.iter().max().unwrap_or(&1);
    let in_one_set = if has_several_sets(preview) { ", in one set" } else { "" };
    let in_one_zone = if spec.topology_key.is_some() { ", in one zone" } else { "" };
    let mut lines: Vec<String> = vec![format!("At most {budget} unavailable at a time{in_one_set}{in_one_zone}.")];
    if *budget > 1 {
        lines.extend(why_one_at_a_time(snapshot, spec).map(|why| format!("The pods still leave one by one: {why}.")));
    }
    if !spec.covers.is_empty() {
        let covered: Vec<String> = spec.covers.iter().map(|coverage| format!("{coverage:?}")).collect();
        lines.push(format!("It also covers {}.", covered.join(", ")));
    }
    if let Some(opens) = &preview.next_window {
        lines.push(format!("The next window opens {}.", opening(opens)));
    }
    if snapshot.spec().probes_roles() {
        let roles: Vec<&str> = spec.roles.iter().map(|role| role.name.as_str()).collect();
        let order = roles.join(", ");
        lines.push(format!("The operator asks the pods for their roles, and reorders them: no role, {order}."));
    }
    lines
}

/// The checkpoints before a pod, and the set and zone that begin with it.
fn headings(preview: &Preview, spec: &PolicySpec, stop: &Stop) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for point in &stop.checkpoints {
        lines.push(format!("     checkpoint {}", checkpoint(point)));
    }
    if stop.first_of_set && has_several_sets(preview) {
        lines.push(format!("  set {}", stop.set));
    }
    if stop.first_of_zone
        && let Some(key) = &spec.topology_key
    {
        match &stop.zone {
            Some(zone) => lines.push(format!("  zone {zone}")),
            None => lines.push(format!("  unknown zone: no node label {key}")),
        }
    }
    lines
}

/// One removal with its gates and hooks. A broken pod goes without the steps before it.
fn turn(snapshot: &Snapshot, spec: &PolicySpec, stop: &Stop, number: usize) -> Vec<String> {
    let cause = StepCause::from(stop.cause);
    let hooks = |list: StepList, hooks: &[Step]| -> Vec<String> {
        let line = |hook: &Step| match why_skipped(snapshot, stop, list, hook) {
            Some(why) => format!("       {} {}: skipped, {why}", list.name(), hook.name),
            None => step_line(list.name(), hook),
        };
        hooks.iter().filter(|hook| hook.is_for(cause, list)).map(line).collect()
    };
    let mut lines: Vec<String> = Vec::new();
    if !stop.broken {
        lines.extend(steps("gate", gates_for(spec, cause).filter(|gate| !stop.skips_gates && is_asked(gate, stop))));
    }
    lines.extend(hooks(StepList::BeforePod, &spec.hooks.before_pod));
    lines.extend(hooks(StepList::BeforeScaleDown, &spec.hooks.before_scale_down));
    lines.push(format!("{number:>3}. {}", removal(stop)));
    lines.extend(hooks(StepList::AfterScaleDown, &spec.hooks.after_scale_down));
    lines.extend(hooks(StepList::AfterStart, &spec.hooks.after_start));
    lines.extend(hooks(StepList::AfterPod, &spec.hooks.after_pod));
    lines
}

fn gates_for(spec: &PolicySpec, cause: StepCause) -> impl Iterator<Item = &Step> {
    spec.gates.iter().filter(move |gate| gate.is_for(cause, StepList::Gates))
}

/// `None` if the hook runs in this turn, or may.
fn why_skipped(snapshot: &Snapshot, stop: &Stop, list: StepList, hook: &Step) -> Option<String> {
    if stop.broken && (list == StepList::BeforePod || hook.when_role.is_some()) {
        return Some("the pod can't answer".to_owned());
    }
    if has_nobody_to_hand_over_to(snapshot, hook) {
        return Some("there is no other pod".to_owned());
    }
    // A role that only a probe can tell is not known here.
    let role = hook.when_role.as_ref().filter(|_| !snapshot.spec().probes_roles())?;
    (stop.role.as_ref() != Some(role)).then(|| format!("the pod is not {role}"))
}

/// The operator passes over such a hook.
pub fn has_nobody_to_hand_over_to(snapshot: &Snapshot, hook: &Step) -> bool {
    hook.hand_over && snapshot.members().count() == 1
}

/// What follows the last removal. A rollout with a pod that is held does not end.
fn ending(preview: &Preview, spec: &PolicySpec, kind: SetKind) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    if !preview.left_alone.is_empty() {
        lines.push(format!("     once they are Ready or broken: {}", preview.left_alone.join(", ")));
    }
    if !preview.held.is_empty() {
        lines.push(format!("     held by the partition: {}", preview.held.join(", ")));
    }
    if !preview.held_by_annotation.is_empty() {
        lines.push(format!("     held by {HOLD_ANNOTATION}: {}", preview.held_by_annotation.join(", ")));
    }
    if !preview.held_by_their_set.is_empty() {
        lines.push(format!("     held by {HOLD_RELOAD_ANNOTATION}: {}", preview.held_by_their_set.join(", ")));
    }
    let held = [&preview.held, &preview.held_by_annotation, &preview.held_by_their_set];
    if !preview.any_outdated || held.iter().any(|pods| !pods.is_empty()) {
        return lines;
    }
    lines.extend(steps("afterRollout", &spec.hooks.after_rollout));
    lines.extend(steps("gate", gates_for(spec, preview.cause.into())));
    if kind == SetKind::StatefulSet && preview.cause != Cause::Config {
        lines.push("     correct currentRevision, once every pod is verified".into());
    }
    lines
}

fn has_several_sets(preview: &Preview) -> bool {
    preview.budgets.len() > 1
}

fn is_asked(gate: &Step, stop: &Stop) -> bool {
    match gate.each {
        Some(Each::Set) => stop.first_of_set,
        Some(Each::Zone) => stop.first_of_zone,
        Some(Each::Pod) | None => true,
    }
}

/// A checkpoint's name, and what it takes to pass it.
pub fn checkpoint(checkpoint: &Checkpoint) -> String {
    let mut needs: Vec<String> = Vec::new();
    if let Some(wait) = &checkpoint.wait {
        needs.push(format!("wait {}", wait.0));
    }
    if checkpoint.approval {
        needs.push("approval".into());
    }
    format!("{}: {}", checkpoint.name, needs.join(", then "))
}

/// When a window opens, in its own time zone.
pub fn opening(opens: &ZonedDateTime) -> String {
    opens.strftime("%a %Y-%m-%d %H:%M %Q").to_string()
}

/// A pod's name, with its node if it is of a DaemonSet.
pub fn pod(stop: &Stop) -> String {
    match &stop.node {
        Some(node) => format!("{} on {node}", stop.pod),
        None => stop.pod.clone(),
    }
}

fn removal(stop: &Stop) -> String {
    let verb = match stop.by {
        _ if !stop.cause.answers().operator_removes => "let the drainer evict",
        Removal::Evict => "evict",
        Removal::Delete => "delete",
    };
    let mut notes: Vec<String> = Vec::new();
    if !stop.cause.answers().scheduled {
        notes.push(cause(stop.cause, stop.skips_gates));
    }
    if !stop.stale.is_empty() {
        notes.push(stale(&stop.stale));
    }
    match stop.broken {
        true if stop.cause.answers().takes_unready_pods => notes.push("not ready".to_owned()),
        true => notes.push("broken".to_owned()),
        false => notes.extend(stop.role.clone()),
    }
    if notes.is_empty() {
        return format!("{verb} {}", pod(stop));
    }
    format!("{verb} {} ({})", pod(stop), notes.join(", "))
}

/// The resources that make a pod stale.
pub fn stale(resources: &[String]) -> String {
    format!("stale: {}", some_of(resources, " and "))
}

/// Why a pod goes outside the rollout's schedule, as in "restart requested".
pub fn cause(cause: Cause, skips_gates: bool) -> String {
    let answers = cause.answers();
    if !answers.expects_replacement {
        return format!("{} in a {}", answers.adjective, answers.noun);
    }
    let how = if skips_gates { " without gates" } else { "" };
    format!("{} {}{how}", answers.noun, answers.adjective)
}

fn steps<'a>(list: &str, steps: impl IntoIterator<Item = &'a Step>) -> Vec<String> {
    steps.into_iter().map(|step| step_line(list, step)).collect()
}

fn step_line(list: &str, step: &Step) -> String {
    let mut parts: Vec<String> = vec![excerpt(&action(step), LONGEST_ACTION)];
    if let Some(pods) = step.check.pods {
        parts.push(format!("on {pods:?}"));
    }
    if let Some(role) = &step.when_role {
        parts.push(format!("if {role}"));
    }
    if step.always {
        parts.push("always".into());
    }
    if step.optional {
        parts.push("optional".into());
    }
    format!("       {list} {}: {}", step.name, parts.join(", "))
}

fn action(step: &Step) -> String {
    if let Some(http) = &step.check.http {
        let port = match &http.port {
            AmountText::Number(number) => number.to_string(),
            AmountText::Text(name) => name.clone(),
        };
        let method = http.method.as_deref().unwrap_or("GET");
        let path = http.path.as_deref().unwrap_or("/");
        format!("{method} :{port}{path}")
    } else if let Some(exec) = &step.check.exec {
        format!("exec {}", exec.command.join(" "))
    } else if let Some(prometheus) = &step.check.prometheus {
        format!("query {}", prometheus.query)
    } else if let Some(job) = &step.job {
        format!("Job from {}", job.from_cron_job)
    } else if let Some(delay) = &step.delay {
        format!("wait {}", delay.0)
    } else {
        format!("any of {} checks", step.any_of.len())
    }
}
