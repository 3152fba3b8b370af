//! Puts a preview into words.

use jiff::ZonedDateTime;

use crate::api::{AmountText, Checkpoint, Each, PolicySpec, Removal, SetKind, Step};
use crate::plan::preview::{Preview, Stop};

pub fn describe(preview: &Preview, spec: &PolicySpec, kind: SetKind) -> Vec<String> {
    let budget = preview.budgets.iter().max().unwrap_or(&1);
    let several = preview.budgets.len() > 1;
    let within = [several.then_some(", in one set"), spec.topology_key.as_ref().map(|_| ", in one zone")];
    let mut lines =
        vec![format!("At most {budget} unavailable at a time{}.", within.into_iter().flatten().collect::<String>())];
    lines.extend(preview.next_window.iter().map(|opens| format!("The next window opens {}.", opening(opens))));
    let probed = spec.roles.iter().any(|role| role.selector.is_none());
    if probed {
        let order: Vec<&str> = spec.roles.iter().map(|role| role.name.as_str()).collect();
        lines.push(format!(
            "The operator asks the pods for their roles, and reorders them: no role, {}.",
            order.join(", ")
        ));
    }
    lines.push(String::new());
    lines.extend(steps("beforeRollout", &spec.hooks.before_rollout, |_| true));
    for (index, stop) in preview.stops.iter().enumerate() {
        let applies = |step: &Step| probed || step.when_role.is_none() || step.when_role == stop.role;
        lines.extend(stop.checkpoints.iter().map(|point| format!("     checkpoint {}", checkpoint(point))));
        lines.extend((several && stop.first_of_set).then(|| format!("  set {}", stop.set)));
        let zone = spec.topology_key.as_ref().filter(|_| stop.first_of_zone);
        lines.extend(zone.map(|key| {
            stop.zone.as_ref().map_or(format!("  unknown zone: no node label {key}"), |zone| format!("  zone {zone}"))
        }));
        let is_asked = |gate: &Step| match gate.each {
            Some(Each::Set) => stop.first_of_set,
            Some(Each::Zone) => stop.first_of_zone,
            Some(Each::Pod) | None => true,
        };
        if !stop.broken {
            lines.extend(steps("gate", &spec.gates, is_asked).chain(steps(
                "beforePod",
                &spec.hooks.before_pod,
                applies,
            )));
        }
        lines.push(format!("{:>3}. {}", index + 1, removal(stop)));
        lines.extend(steps("afterStart", &spec.hooks.after_start, applies).chain(steps(
            "afterPod",
            &spec.hooks.after_pod,
            applies,
        )));
    }
    if !preview.left_alone.is_empty() {
        lines.push(format!("     once they are Ready or broken: {}", preview.left_alone.join(", ")));
    }
    if preview.held.is_empty() {
        lines.extend(steps("afterRollout", &spec.hooks.after_rollout, |_| true).chain(steps(
            "gate",
            &spec.gates,
            |_| true,
        )));
        lines.extend(
            (kind == SetKind::StatefulSet).then(|| "     correct currentRevision, once every pod is verified".into()),
        );
    } else {
        lines.push(format!("     held by the partition: {}", preview.held.join(", ")));
    }
    lines
}

pub fn checkpoint(checkpoint: &Checkpoint) -> String {
    let needs = [
        checkpoint.wait.as_ref().map(|wait| format!("wait {}", wait.0)),
        checkpoint.approval.then(|| "approval".into()),
    ];
    format!("{}: {}", checkpoint.name, needs.into_iter().flatten().collect::<Vec<String>>().join(", then "))
}

pub fn opening(opens: &ZonedDateTime) -> String {
    opens.strftime("%a %Y-%m-%d %H:%M %Q").to_string()
}

pub fn pod(stop: &Stop) -> String {
    stop.node.as_ref().map_or(stop.pod.clone(), |node| format!("{} on {node}", stop.pod))
}

fn removal(stop: &Stop) -> String {
    let verb = if stop.by == Removal::Evict { "evict" } else { "delete" };
    let note = stop.broken.then_some("broken").or(stop.role.as_deref()).map(|note| format!(" ({note})"));
    format!("{verb} {}{}", pod(stop), note.unwrap_or_default())
}

fn steps<'a>(
    list: &'a str,
    steps: &'a [Step],
    applies: impl Fn(&Step) -> bool + 'a,
) -> impl Iterator<Item = String> + 'a {
    steps.iter().filter(move |step| applies(step)).map(move |step| {
        let notes = [
            step.check.pods.map(|pods| format!("on {pods:?}")),
            step.when_role.as_ref().map(|role| format!("if {role}")),
            step.always.then(|| "always".into()),
            step.optional.then(|| "optional".into()),
        ];
        let notes: String = notes.into_iter().flatten().map(|note| format!(", {note}")).collect();
        format!("       {list} {}: {}{notes}", step.name, action(step))
    })
}

fn action(step: &Step) -> String {
    let http = step.check.http.as_ref().map(|http| {
        let port = match &http.port {
            AmountText::Number(number) => number.to_string(),
            AmountText::Text(name) => name.clone(),
        };
        format!("{} :{port}{}", http.method.as_deref().unwrap_or("GET"), http.path.as_deref().unwrap_or("/"))
    });
    let exec = || step.check.exec.as_ref().map(|exec| format!("exec {}", exec.command.join(" ")));
    let query = || step.check.prometheus.as_ref().map(|action| format!("query {}", action.query));
    let job = || step.job.as_ref().map(|job| format!("Job from {}", job.from_cron_job));
    let delay = || step.delay.as_ref().map(|delay| format!("wait {}", delay.0));
    let action = http.or_else(exec).or_else(query).or_else(job).or_else(delay);
    crate::text::excerpt(&action.unwrap_or_else(|| format!("any of {} checks", step.any_of.len())), 48)
}
