//! `ondelete freeze` makes a RolloutLimit with no places, and waits until it is heeded. `ondelete thaw` deletes it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Failure, Session, output};
use crate::api::{API_VERSION, DurationText, LIMIT_KIND, LONGEST_LIMIT_REASON, LimitSpec, Mode, Time, includes};
use crate::cluster::resource::{LIMITS, NAMESPACES};
use crate::cluster::{ApiError, read};
use crate::model::{Limit, Policy};
use crate::text::{printable, some_of};

const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Why; it is shown to whoever waits
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: String,
    /// End it by itself after this long [default: only `thaw` ends it]
    #[arg(long = "for", value_name = "DURATION", value_parser = length)]
    length: Option<Duration>,
    #[command(flatten)]
    scope: ScopeArgs,
    /// How long to wait for the operator to acknowledge it
    #[arg(long, default_value = "20s", value_name = "DURATION", value_parser = DurationText::flag)]
    timeout: Duration,
}

#[derive(clap::Args, Debug)]
pub struct ScopeArgs {
    /// The whole cluster, and not one namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

/// Why the value of a flag is refused.
#[derive(Debug, thiserror::Error)]
enum FlagError {
    #[error("expected some words, of at most {LONGEST_LIMIT_REASON} characters")]
    Reason,
    #[error("expected a duration of a second or more, such as 2h or 72h")]
    Length,
}

fn reason(text: &str) -> Result<String, FlagError> {
    let reason = printable(text).trim().to_owned();
    if (1..=LONGEST_LIMIT_REASON).contains(&reason.chars().count()) { Ok(reason) } else { Err(FlagError::Reason) }
}

fn length(text: &str) -> Result<Duration, FlagError> {
    DurationText::flag(text).ok().filter(|length| length.as_secs() > 0).ok_or(FlagError::Length)
}

/// One namespace, or all of them.
struct Scope(Option<String>);

impl Scope {
    /// `named` is the value of `-n`.
    fn of(args: &ScopeArgs, named: Option<&str>, session: &Session) -> Result<Self, Failure> {
        if args.all_namespaces && named.is_some() {
            return Err(Failure::error("-n and -A name two scopes\ngive one of them"));
        }
        Ok(Self((!args.all_namespaces).then(|| session.namespace.clone())))
    }

    /// A typo would freeze nothing. Not everyone may look a namespace up, and that stops no freeze.
    async fn must_exist(&self, session: &Session) -> Result<(), Failure> {
        let Some(namespace) = &self.0 else { return Ok(()) };
        match session.cluster.get::<IgnoredAny>(NAMESPACES.cluster_wide(namespace)).await {
            Ok(None) => Err(Failure::Error(format!("there is no namespace {namespace}, so nothing is frozen"))),
            Ok(Some(_)) | Err(_) => Ok(()),
        }
    }

    fn limit_name(&self) -> String {
        self.0.as_ref().map_or("ondelete-freeze".to_owned(), |namespace| format!("ondelete-freeze-{namespace}"))
    }

    fn flag(&self) -> String {
        self.0.as_ref().map_or("-A".to_owned(), |namespace| format!("-n {namespace}"))
    }

    fn describe(&self) -> String {
        self.0.as_ref().map_or("every namespace".to_owned(), |namespace| format!("namespace {namespace}"))
    }
}

pub async fn freeze(args: Args, named: Option<&str>, session: Session) -> Result<(), Failure> {
    let scope = Scope::of(&args.scope, named, &session)?;
    scope.must_exist(&session).await?;
    let asked = LimitSpec {
        max_concurrent: 0,
        namespaces: scope.0.iter().cloned().collect(),
        selector: None,
        until: args.length.map(|length| Time::rounded(Timestamp::now() + length)),
        reason: args.reason,
    };
    let spec = match store(&session, &scope, asked).await {
        Err(error) if error.is_not_found() => return Err(without_the_crd(&session, &scope).await?),
        other => other.map_err(not_allowed)?,
    };
    let end = match spec.until {
        Some(until) => format!("until {}", until.0),
        None => format!("until you run: ondelete thaw {}", scope.flag()),
    };
    output::line(&format!("limit {} freezes rollouts in {} {end}", scope.limit_name(), scope.describe()))?;

    let policies = managing(&session, &scope).await?;
    let limit = acknowledged(&session, &scope, &policies, args.timeout).await?;
    let uncovered: Vec<&Policy> =
        policies.iter().filter(|policy| !is_heeded(&limit, Some(&policy.namespace))).collect();
    if !uncovered.is_empty() || !is_heeded(&limit, scope.0.as_deref()) {
        let cause = "no installation has acknowledged the freeze: the operator is down, or has only Roles";
        return Err(not_frozen(cause, &uncovered));
    }
    match policies.len() {
        0 => output::line(&format!("acknowledged, but {} has no policy in mode Manage", scope.describe()))?,
        1 => output::line("acknowledged for 1 policy")?,
        count => output::line(&format!("acknowledged for {count} policies"))?,
    }
    let open: Vec<String> = policies.iter().flat_map(open_turns).collect();
    if open.is_empty() { Ok(()) } else { output::line(&format!("open turns finish: {}", some_of(&open, ", "))) }
}

/// Gives the spec that holds now.
async fn store(session: &Session, scope: &Scope, mut spec: LimitSpec) -> Result<LimitSpec, ApiError> {
    let name = scope.limit_name();
    let mut object = json!({"apiVersion": API_VERSION, "kind": LIMIT_KIND, "metadata": {"name": name}, "spec": spec});
    match session.writer.create(LIMITS.within(None), &object).await {
        Err(error) if error.is_conflict() => {}
        other => return other.map(|()| spec),
    }
    let limits = read::limits(&session.cluster).await?;
    let earlier = limits.all().iter().find(|limit| limit.name == name && limit.is_in_force(Timestamp::now()));
    let mut outcome = "and is replaced";
    if let Some(earlier) = earlier.filter(|earlier| is_someone_elses(earlier, &spec)) {
        spec = joined(&earlier.spec, spec);
        outcome = "so it has both reasons and the later end; to shorten it, give its whole reason";
    }
    object["spec"]["namespaces"] = json!(spec.namespaces);
    object["spec"]["selector"] = json!(spec.selector);
    object["spec"]["until"] = json!(spec.until);
    object["spec"]["reason"] = json!(spec.reason);
    session.writer.patch(LIMITS.cluster_wide(&name), &object).await?;
    if let Some(earlier) = earlier {
        output::note(&format!("note: limit {name} was already there ({}), {outcome}", earlier.spec.reason));
    }
    Ok(spec)
}

/// Whether it freezes the same policies, for another reason.
fn is_someone_elses(limit: &Limit, asked: &LimitSpec) -> bool {
    let has_the_same_scope = limit.spec.namespaces == asked.namespaces && limit.spec.selector.is_none();
    limit.is_a_freeze() && has_the_same_scope && limit.spec.reason != asked.reason
}

/// It has both reasons, so that neither alone can shorten it afterwards.
fn joined(earlier: &LimitSpec, asked: LimitSpec) -> LimitSpec {
    let mut reasons: Vec<&str> = earlier.reason.split("; ").filter(|reason| !reason.is_empty()).collect();
    if !reasons.contains(&asked.reason.as_str()) {
        reasons.push(&asked.reason);
    }
    let reason: String = reasons.join("; ").chars().take(LONGEST_LIMIT_REASON).collect();
    let until = earlier.until.zip(asked.until).map(|(one, other)| Time(one.0.max(other.0)));
    LimitSpec { reason, until, ..asked }
}

async fn managing(session: &Session, scope: &Scope) -> Result<Vec<Policy>, ApiError> {
    let mut policies = match read::policies(&session.cluster, scope.0.as_deref()).await {
        Err(error) if error.is_not_found() => Vec::new(),
        other => other?,
    };
    policies.retain(|policy| policy.spec.mode == Mode::Manage);
    Ok(policies)
}

/// The limit, once it is heeded for all these policies, or else when the time is up.
async fn acknowledged(
    session: &Session,
    scope: &Scope,
    policies: &[Policy],
    timeout: Duration,
) -> Result<Arc<Limit>, Failure> {
    let deadline = Instant::now() + timeout;
    let name = scope.limit_name();
    loop {
        let limits = read::limits(&session.cluster).await.map_err(not_allowed)?;
        let found = limits.all().iter().find(|limit| limit.name == name && limit.is_a_freeze());
        let limit =
            found.ok_or_else(|| Failure::No(format!("someone has deleted or edited limit {name} meanwhile")))?;
        let covers_all = policies.iter().all(|policy| is_heeded(limit, Some(&policy.namespace)));
        if (covers_all && is_heeded(limit, scope.0.as_deref())) || Instant::now() >= deadline {
            return Ok(limit.clone());
        }
        sleep(LOOK_EVERY).await;
    }
}

/// Whether an installation that watches this namespace has seen the limit as it is. With `None`, any will do.
fn is_heeded(limit: &Limit, namespace: Option<&str>) -> bool {
    let mut current = limit.status.installations.iter().filter(|known| known.observed_generation == limit.generation);
    current.any(|installation| namespace.is_none_or(|namespace| installation.watches(namespace)))
}

fn open_turns(policy: &Policy) -> impl Iterator<Item = String> {
    let turns = policy.status.turns.iter().filter(|turn| !turn.is_given_up());
    turns.map(|turn| format!("{}/{}", policy.namespace, turn.slot))
}

async fn without_the_crd(session: &Session, scope: &Scope) -> Result<Failure, ApiError> {
    let policies = managing(session, scope).await?;
    let cause = "nothing is frozen, since the RolloutLimit CRD is not installed; \
                 to install it: ondelete crd | kubectl apply --server-side --force-conflicts -f -";
    Ok(not_frozen(cause, &policies.iter().collect::<Vec<&Policy>>()))
}

/// Names every policy, each with the command that stops it instead.
fn not_frozen(cause: &str, policies: &[&Policy]) -> Failure {
    let mut lines: Vec<String> = vec![cause.to_owned()];
    for Policy { namespace, name, .. } in policies {
        lines.push(format!("{namespace}/{name} is not frozen; to stop it: ondelete pause rop/{name} -n {namespace}"));
    }
    Failure::No(lines.join("\n"))
}

/// A limit is in no namespace, so the usual advice to choose one would mislead.
fn not_allowed(error: ApiError) -> Failure {
    match error {
        ApiError::Forbidden(_) => Failure::Error(format!(
            "{error}\nask for the ClusterRole ondelete-limits, or stop one policy with `ondelete pause`"
        )),
        error => error.into(),
    }
}

pub async fn thaw(args: ScopeArgs, named: Option<&str>, session: Session) -> Result<(), Failure> {
    let scope = Scope::of(&args, named, &session)?;
    let name = scope.limit_name();
    let deleted = match session.writer.delete_at_once(LIMITS.cluster_wide(&name)).await {
        Ok(()) => true,
        Err(error) if error.is_not_found() => false,
        Err(error) => return Err(not_allowed(error)),
    };
    let limits = match read::limits(&session.cluster).await {
        Err(error) if error.is_not_found() => Default::default(),
        other => other.map_err(not_allowed)?,
    };
    let still_holds = |limit: &&Arc<Limit>| {
        let overlaps = scope.0.as_ref().is_none_or(|namespace| includes(&limit.spec.namespaces, namespace));
        limit.is_a_freeze() && limit.is_in_force(Timestamp::now()) && overlaps
    };
    let others: Vec<String> = limits.all().iter().filter(still_holds).map(|limit| how_to_end(limit)).collect();
    if deleted {
        output::line(&format!("limit {name} deleted"))?;
    } else if others.is_empty() {
        output::line(&format!(
            "{} was not frozen",
            if args.all_namespaces { "the cluster".into() } else { scope.describe() }
        ))?;
    } else {
        return Err(Failure::No(format!("there is no limit {name}\n{}", others.join("\n"))));
    }
    others.iter().try_for_each(|line| output::line(line))
}

fn how_to_end(limit: &Limit) -> String {
    let scope = Scope(limit.spec.namespaces.first().cloned());
    let command = match scope.limit_name() == limit.name {
        true => format!("ondelete thaw {}", scope.flag()),
        false => format!("kubectl delete rolloutlimit {}", limit.name),
    };
    format!("limit {} still freezes rollouts; to end it: {command}", limit.name)
}
