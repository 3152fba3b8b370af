//! `ondelete status` prints reports as a table or as data, once or whenever they change.

use console::Term;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::display::{self, Canvas, Screen};
use super::follow::Follower;
use super::inventory::{FoundSet, Inventory, PolicyWithoutTarget};
use super::names::{self, Name};
use super::output::Format;
use super::report::{Report, reports};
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

/// What is shown at one moment.
struct Listing {
    reports: Vec<Report>,
    /// Empty if a name was given.
    without_target: Vec<PolicyWithoutTarget>,
}

impl Listing {
    fn of(sets: &[FoundSet], inventory: Option<&Inventory>) -> Self {
        Self {
            reports: reports(sets),
            without_target: inventory.map(Inventory::policies_without_target).unwrap_or_default(),
        }
    }

    async fn next(args: &Args, follower: &mut Follower) -> Self {
        let inventory = follower.next_inventory().await;
        Self::of(&inventory.select(args.name.as_ref()), args.name.is_none().then_some(&inventory))
    }

    fn is_empty(&self) -> bool {
        self.reports.is_empty() && self.without_target.is_empty()
    }
}

pub async fn run(args: Args, mut session: Session) -> Result<(), Failure> {
    let scope = (!args.all_namespaces).then(|| session.namespace.clone());
    let (sets, inventory) = match &args.name {
        Some(name) => (session.find(name).await?, None),
        None => {
            let inventory = session.read_all(scope.as_deref()).await?;
            (inventory.select(None), Some(inventory))
        }
    };
    let listing = Listing::of(&sets, inventory.as_ref());
    if listing.is_empty() && args.output.is_none() {
        output::note_no_sets(scope.as_deref());
    }
    if args.watch {
        let follower = Follower::start(&session, scope.as_deref(), &sets);
        return watch(&args, listing, follower).await;
    }
    if let Some(format) = args.output {
        return output::print(&format.render(&value(&args, &listing))?);
    }
    let lines = picture(&args, &listing, Canvas::of(&Term::stdout()));
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    output::print(&text)
}

async fn watch(args: &Args, listing: Listing, follower: Follower) -> Result<(), Failure> {
    match Screen::open(Term::stdout()) {
        Some(screen) if args.output.is_none() => keep_drawing(args, listing, follower, screen).await,
        _ => keep_printing(args, listing, follower).await,
    }
}

async fn keep_drawing(
    args: &Args,
    mut listing: Listing,
    mut follower: Follower,
    mut screen: Screen,
) -> Result<(), Failure> {
    loop {
        screen.draw(|canvas| {
            let mut lines: Vec<String> = follower.trouble().into_iter().collect();
            lines.extend(picture(args, &listing, canvas));
            lines
        });
        listing = Listing::next(args, &mut follower).await;
    }
}

/// Prints only what has changed, so that the output reads as a log.
async fn keep_printing(args: &Args, mut listing: Listing, mut follower: Follower) -> Result<(), Failure> {
    let mut last_entries: Vec<String> = Vec::new();
    let mut last_trouble: Option<String> = None;
    loop {
        let trouble = follower.trouble();
        if trouble != last_trouble
            && let Some(trouble) = &trouble
        {
            output::note(trouble);
        }
        last_trouble = trouble;
        let entries = log_entries(args, &listing)?;
        for entry in entries.iter().filter(|entry| !last_entries.contains(entry)) {
            output::print(entry)?;
        }
        last_entries = entries;
        listing = Listing::next(args, &mut follower).await;
    }
}

fn log_entries(args: &Args, listing: &Listing) -> Result<Vec<String>, Failure> {
    let entries: Vec<String> = match (args.output, &args.name) {
        (Some(Format::Yaml), _) => vec![format!("---\n{}", Format::Yaml.render(&value(args, listing))?)],
        (Some(Format::Json), _) => vec![format!("{}\n", value(args, listing))],
        (None, Some(name)) if listing.is_empty() => vec![format!("{name} is gone\n")],
        (None, _) => summary_lines(args, listing),
    };
    Ok(entries)
}

fn summary_lines(args: &Args, listing: &Listing) -> Vec<String> {
    let line = |namespace: &str, summary: String| match args.all_namespaces {
        true => format!("{namespace}/{summary}\n"),
        false => format!("{summary}\n"),
    };
    let of_sets = listing.reports.iter().map(|report| line(&report.namespace, report.summary()));
    let of_policies =
        listing.without_target.iter().map(|PolicyWithoutTarget { namespace, policy, reason, message, .. }| {
            line(namespace, format!("rop/{policy}: {reason}: {message}"))
        });
    of_sets.chain(of_policies).collect()
}

fn picture(args: &Args, listing: &Listing, canvas: Canvas) -> Vec<String> {
    match &args.name {
        _ if listing.is_empty() => Vec::new(),
        Some(_) => display::named(&listing.reports, canvas, Timestamp::now()),
        None => display::sets(&listing.reports, &listing.without_target, args.all_namespaces, canvas),
    }
}

/// Scripts take each of `items` for a set, so a policy without one is listed apart.
fn value(args: &Args, Listing { reports, without_target }: &Listing) -> Value {
    match (reports.as_slice(), &args.name) {
        ([report], Some(_)) => json!(report),
        _ if without_target.is_empty() => json!({"items": reports}),
        _ => json!({"items": reports, "policiesWithoutTarget": without_target}),
    }
}
