//! Finds the mistakes in roles, gates and hooks before any of them runs.

use std::collections::BTreeSet;

use serde_json::json;

use super::expect::{Bounds, Expectation, json_path};
use super::variables::{self, OF_A_POD, OF_A_ROLLOUT, OF_A_SUCCESSOR, Place, expand};
use crate::api::Variables;
use crate::api::{ACTIONS, AmountText, Check, Each, Exec, Http, Pods, PolicySpec, Reading, Role, Step, StepList};

/// What the operator was not started with.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lacking {
    pub exec: bool,
    pub jobs: bool,
    pub prometheus: bool,
}

struct Validator<'a> {
    spec: &'a PolicySpec,
    lacking: Lacking,
    /// Each name that has a value at this point, with a stand-in for that value.
    known: Variables,
}

pub fn validate_steps(spec: &PolicySpec, lacking: Lacking) -> Result<(), String> {
    // Most policies have none, and every plan asks.
    if spec.roles.is_empty() && spec.successor_role.is_none() && spec.steps().next().is_none() {
        return Ok(());
    }
    let mut validator = Validator { spec, lacking, known: Variables::new() };
    validator.learn(OF_A_ROLLOUT.into_iter().chain(OF_A_POD));
    unique("roles", spec.roles.iter().map(|role| role.name.as_str()))?;
    for role in &spec.roles {
        validator.role(role).map_err(|error| format!("role {}: {error}", role.name))?;
    }
    validator.role_name(spec.successor_role.as_ref()).map_err(|error| format!("successorRole: {error}"))?;
    let [before_rollout, before_pod, after_start, after_pod, after_rollout] = [
        StepList::BeforeRollout,
        StepList::BeforePod,
        StepList::AfterStart,
        StepList::AfterPod,
        StepList::AfterRollout,
    ]
    .map(|list| (list.name(), spec.list(list)));
    unique("steps", spec.steps().map(|step| step.name.as_str()))?;

    validator.known.retain(|name, _| OF_A_ROLLOUT.contains(&name.as_str()));
    validator.list(before_rollout)?;
    let of_the_rollout = validator.known.clone();
    validator.learn(OF_A_POD.into_iter().chain(OF_A_SUCCESSOR));
    [("gates", &spec.gates[..]), before_pod, after_start, after_pod]
        .into_iter()
        .try_for_each(|list| validator.list(list))?;
    validator.known = of_the_rollout;
    validator.list(after_rollout)
}

fn unique<'a>(what: &str, mut names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen: BTreeSet<&str> = BTreeSet::new();
    names.find(|name| !seen.insert(name)).map_or(Ok(()), |name| Err(format!("two {what} are named {name}")))
}

fn require(holds: bool, rule: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(rule.to_owned()) }
}

impl Validator<'_> {
    fn learn<'n>(&mut self, names: impl IntoIterator<Item = &'n str>) {
        self.known.extend(names.into_iter().map(|name| (name.to_owned(), "1".to_owned())));
    }

    fn role_name(&self, name: Option<&String>) -> Result<(), String> {
        let unknown = name.filter(|name| self.spec.roles.iter().all(|role| role.name != **name));
        unknown.map_or(Ok(()), |name| Err(format!("there is no role {name}")))
    }

    fn role(&mut self, role: &Role) -> Result<(), String> {
        let reading = match (&role.selector, &role.http, &role.exec) {
            (Some(selector), None, None) => return selector.check().map_err(|error| error.to_string()),
            (None, Some(http), None) => self.http(http).map(|()| &http.reading)?,
            (None, None, Some(exec)) => self.exec(exec).map(|()| &exec.reading)?,
            _ => return Err("it needs exactly one of selector, http and exec".into()),
        };
        require(reading.expect.is_some() && reading.deny.is_some(), "a probe needs both expect and deny")?;
        require(reading.capture.is_empty(), "a probe can't capture")
    }

    fn list(&mut self, (list, steps): (&str, &[Step])) -> Result<(), String> {
        steps.iter().try_for_each(|step| self.step(list, step).map_err(|error| format!("step {}: {error}", step.name)))
    }

    fn step(&mut self, list: &str, step: &Step) -> Result<(), String> {
        let fields = json!(step);
        if let Some(foreign) = StepList::ALL
            .into_iter()
            .find(|it| it.name() == list)
            .unwrap()
            .foreign_fields()
            .iter()
            .find(|field| fields.get(field).is_some())
        {
            return Err(format!("{foreign} has no place in {list}"));
        }
        require(
            ACTIONS.iter().filter(|action| fields.get(action).is_some()).count() == 1,
            "it needs exactly one action",
        )?;
        for (field, duration) in [("stableFor", &step.stable_for), ("delay", &step.delay)] {
            duration.as_ref().map(|duration| duration.parse(field)).transpose().map_err(|error| error.to_string())?;
        }
        for (field, duration) in [("timeout", &step.timeout), ("deadline", &step.deadline)] {
            let parsed = duration
                .as_ref()
                .map(|duration| duration.parse(field))
                .transpose()
                .map_err(|error| error.to_string())?;
            require(parsed.is_none_or(|duration| !duration.is_zero()), &format!("{field} must be longer than 0s"))?;
        }
        require(step.job.is_none() || !self.lacking.jobs, "job needs the operator to run with --allow-jobs")?;
        require(step.each != Some(Each::Zone) || self.spec.topology_key.is_some(), "each: Zone needs a topologyKey")?;
        require(step.delay.is_none() || step.until.is_none(), "a delay takes no until")?;
        self.role_name(step.when_role.as_ref())?;
        // `until` is first asked before the action, so it can't use what that captures.
        for inner in step.until.as_deref().into_iter().chain(&step.any_of) {
            let actions = [inner.http.is_some(), inner.exec.is_some(), inner.prometheus.is_some()];
            require(
                actions.iter().filter(|set| **set).count() == 1,
                "each check in until or anyOf needs exactly one action",
            )?;
            self.check(list, inner)?;
        }
        self.check(list, &step.check)
    }

    fn check(&mut self, list: &str, check: &Check) -> Result<(), String> {
        let needs_subject = matches!(check.pods, Some(Pods::Subject | Pods::Others));
        require(
            !(needs_subject && list.ends_with("Rollout")),
            "a rollout-wide hook has no subject: pods must be Any or All",
        )?;
        self.role_name(check.role.as_ref())?;
        if let Some(query) = &check.prometheus {
            require(!self.lacking.prometheus, "prometheus needs the operator to run with --prometheus-url")?;
            expand(&query.query, &self.known, Place::PromQl)?;
            Bounds::new(query.min.as_ref(), query.max.as_ref(), &self.known)?;
        }
        require(check.readings().all(|reading| reading.deny.is_none()), "deny is for roles only")?;
        check.http.iter().try_for_each(|http| self.http(http))?;
        check.exec.iter().try_for_each(|exec| self.exec(exec))
    }

    fn http(&mut self, http: &Http) -> Result<(), String> {
        let valid_port = match &http.port {
            AmountText::Number(number) => (1..=65535).contains(number),
            AmountText::Text(name) => !name.is_empty(),
        };
        require(valid_port, "port must be a name, or a number from 1 to 65535")?;
        let path = expand(http.path.as_deref().unwrap_or("/"), &self.known, Place::Url)?;
        require(path.starts_with('/'), "path must begin with /")?;
        require(path.parse::<http::uri::PathAndQuery>().is_ok(), "path has a character that must be percent-encoded")?;
        require(http.body.is_none() || http.body_from.is_none(), "it can't have both body and bodyFrom")?;
        expand(http.body.as_deref().unwrap_or_default(), &self.known, Place::Body)?;
        for header in &http.headers {
            require(
                header.name.parse::<http::HeaderName>().is_ok(),
                &format!("{:?} is not a header's name", header.name),
            )?;
            require(
                header.value.is_some() != header.value_from.is_some(),
                "a header needs one of value and valueFrom",
            )?;
            expand(header.value.as_deref().unwrap_or_default(), &self.known, Place::Plain)?;
        }
        if let Some(tls) = &http.tls {
            require(http.is_secure(), "tls needs the scheme HTTPS")?;
            require(tls.cert.is_some() == tls.key.is_some(), "tls needs both cert and key, or neither")?;
            expand(tls.server_name.as_deref().unwrap_or_default(), &self.known, Place::Plain)?;
        }
        require(
            http.reading.expectations().all(|expect| expect.exit_codes.is_empty()),
            "http has status, not exitCodes",
        )?;
        self.reading(&http.reading)
    }

    fn exec(&mut self, exec: &Exec) -> Result<(), String> {
        require(!self.lacking.exec, "exec needs the operator to run with --allow-exec")?;
        require(!exec.command.is_empty(), "exec needs a command")?;
        exec.command.iter().try_for_each(|argument| expand(argument, &self.known, Place::Command).map(drop))?;
        require(exec.reading.expectations().all(|expect| expect.status.is_empty()), "exec has exitCodes, not status")?;
        self.reading(&exec.reading)
    }

    fn reading(&mut self, reading: &Reading) -> Result<(), String> {
        reading.expectations().try_for_each(|expect| Expectation::new(expect, &self.known).map(drop))?;
        for (name, path) in &reading.capture {
            let built_in = OF_A_ROLLOUT.iter().chain(&OF_A_POD).chain(&OF_A_SUCCESSOR).any(|taken| taken == name);
            require(
                variables::is_name(name) && name.len() <= 63 && !built_in,
                &format!("{name:?} can't be a captured variable's name"),
            )?;
            json_path(path, &self.known)?;
        }
        self.learn(reading.capture.keys().map(String::as_str));
        Ok(())
    }
}
