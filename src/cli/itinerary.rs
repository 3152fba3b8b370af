//! Puts a preview into words.

use crate::api::{AmountText, PolicySpec, Removal, Step};
use crate::plan::preview::{Preview, Stop};

pub fn describe(preview: &Preview, spec: &PolicySpec) -> Vec<String> {
    let budget = preview.budgets.iter().max().unwrap_or(&1);
    let mut lines = vec![format!("At most {budget} unavailable at a time.")];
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
        if !stop.broken {
            lines.extend(steps("gate", &spec.gates, applies).chain(steps(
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
        lines.push("     correct currentRevision, once every pod is verified".into());
    } else {
        lines.push(format!("     held by the partition: {}", preview.held.join(", ")));
    }
    lines
}

fn removal(stop: &Stop) -> String {
    let verb = if stop.by == Removal::Evict { "evict" } else { "delete" };
    let note = stop.broken.then_some("broken").or(stop.role.as_deref()).map(|note| format!(" ({note})"));
    format!("{verb} {}{}", stop.pod, note.unwrap_or_default())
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
