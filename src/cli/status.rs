//! `ondelete status`

use console::Term;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::display::{self, Canvas, Screen};
use super::follow::{Follower, reports};
use super::names::{self, Name};
use super::report::Report;
use super::{Failure, Session, output};

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP)]
    name: Option<Name>,
    /// List the sets of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// Print data in place of a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Keep showing changes until interrupted
    #[arg(short, long)]
    watch: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Format {
    Json,
    Yaml,
}

pub async fn run(args: Args, mut session: Session) -> Result<(), Failure> {
    let scope = (!args.all_namespaces).then(|| session.namespace.clone());
    let subjects = match &args.name {
        Some(name) => session.find(name).await?,
        None => session.everything(scope.as_deref()).await?.subjects(None),
    };
    let reports = reports(&subjects);
    if reports.is_empty() && args.output.is_none() {
        output::note_no_sets(scope.as_deref());
    }
    if args.watch {
        return watch(&args, reports, Follower::start(&session, scope.as_deref(), &subjects)).await;
    }
    output::print(&match args.output {
        Some(format) => data(&args, format, &reports)?,
        None => picture(&args, &reports, Canvas::of(&Term::stdout())).iter().map(|line| format!("{line}\n")).collect(),
    })
}

async fn watch(args: &Args, mut reports: Vec<Report>, mut follower: Follower) -> Result<(), Failure> {
    let mut screen = Screen::open(Term::stdout()).filter(|_| args.output.is_none());
    let mut shown: Vec<String> = Vec::new();
    let mut noted: Option<String> = None;
    loop {
        let trouble = follower.trouble();
        if let Some(screen) = &mut screen {
            screen.draw(|canvas| trouble.iter().cloned().chain(picture(args, &reports, canvas)).collect());
        } else {
            trouble.iter().filter(|_| trouble != noted).for_each(|trouble| output::note(trouble));
            let namespace =
                |report: &Report| if args.all_namespaces { format!("{}/", report.namespace) } else { String::new() };
            let lines: Vec<String> = match (args.output, &args.name) {
                (Some(Format::Yaml), _) => vec![format!("---\n{}", data(args, Format::Yaml, &reports)?)],
                (Some(Format::Json), _) => vec![format!("{}\n", value(args, &reports))],
                (None, Some(name)) if reports.is_empty() => vec![format!("{name} is gone\n")],
                (None, _) => {
                    reports.iter().map(|report| format!("{}{}\n", namespace(report), report.summary())).collect()
                }
            };
            lines.iter().filter(|line| !shown.contains(line)).try_for_each(|line| output::print(line))?;
            (shown, noted) = (lines, trouble);
        }
        reports = follower.next(args.name.as_ref()).await;
    }
}

fn picture(args: &Args, reports: &[Report], canvas: Canvas) -> Vec<String> {
    match (reports, &args.name) {
        ([], _) => Vec::new(),
        (_, Some(_)) => display::named(reports, canvas, Timestamp::now()),
        _ => display::sets(reports, args.all_namespaces, canvas),
    }
}

fn value(args: &Args, reports: &[Report]) -> Value {
    match (reports, &args.name) {
        ([report], Some(_)) => json!(report),
        _ => json!({"items": reports}),
    }
}

fn data(args: &Args, format: Format, reports: &[Report]) -> Result<String, Failure> {
    let value = value(args, reports);
    match format {
        Format::Json => Ok(format!("{value:#}\n")),
        Format::Yaml => Ok(serde_saphyr::to_string(&value).map_err(|error| error.to_string())?),
    }
}
