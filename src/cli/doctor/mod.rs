//! `ondelete doctor` explains why a change has not reached the pods.
//!
//! `read` gathers the `Evidence` on one workload: its ConfigMaps and Secrets, which are its sources, and when its pods
//! started. Three pure checks turn that into `Finding`s, each with the command that fixes it. `template` asks whether a
//! new template would reach the pods, `sources` whether the pods have their sources' content, and `annotations`
//! whether reloads are set up right.

mod annotations;
mod evidence;
mod read;
mod sources;
mod subject;
mod template;

use super::{Failure, Session, output};
use evidence::Evidence;
use subject::Subject;

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = subject::HELP)]
    name: Subject,
}

/// One thing that is wrong.
struct Finding {
    text: String,
    /// The command that fixes it.
    fix: String,
}

/// What the checks have to say about one workload.
#[derive(Default)]
struct Diagnosis {
    /// A line for each source.
    facts: Vec<String>,
    findings: Vec<Finding>,
}

pub async fn run(args: Args, mut session: Session) -> Result<(), Failure> {
    if let Subject::Job(name) = &args.name {
        return Err(Failure::No(format!(
            "Job {name} is never restarted: it would have to be deleted and created again, and a crash between the \
             two would lose it\nput it in a CronJob, and run the operator with cronjobs in --reload-workloads"
        )));
    }
    let mut count = 0;
    for (id, workload) in args.name.workloads(&mut session).await? {
        let evidence = read::evidence(&mut session, &id, &workload).await?;
        let diagnosis = diagnose(&evidence);
        output::line(&format!("{:?} {}/{}", id.kind, id.namespace, id.name))?;
        for fact in &diagnosis.facts {
            output::line(&format!("  {fact}"))?;
        }
        for finding in &diagnosis.findings {
            count += 1;
            output::line("")?;
            output::line(&format!("{count}. {}", finding.text))?;
            output::line(&format!("   {}", finding.fix))?;
        }
    }
    if let Some(freeze) = session.freeze(None).await {
        output::note(&format!("note: limit {} puts off rollouts and restarts in this namespace", freeze.name));
    }
    match count {
        0 => {
            output::line("")?;
            output::line("Nothing found.")
        }
        1 => Err(Failure::No("1 finding".into())),
        _ => Err(Failure::No(format!("{count} findings"))),
    }
}

fn diagnose(evidence: &Evidence) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    // A held template comes first, since no restart helps until it is mended.
    diagnosis.findings.extend(template::check(evidence));
    diagnosis.findings.extend(template::failing_check(evidence));
    sources::check(evidence, &mut diagnosis);
    diagnosis.findings.extend(annotations::check(evidence));
    diagnosis
}
