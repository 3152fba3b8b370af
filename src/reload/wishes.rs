//! What a workload asks for in its annotations: its [`Wishes`].

use jiff::SignedDuration;

use super::annotations::{
    AUTO, AUTO_OF, Annotations, ByKind, EXCLUDE_OF, HOLD, IGNORE, LIST_OF, MATCH, PAUSE_PERIOD, Problem,
    ROLLOUT_STRATEGY, SEARCH, duration, flag, is_relevant,
};
use super::listed::{self, Listed};
use super::source::{SourceId, SourceKind};

#[derive(Clone, Debug, Default)]
pub struct Wishes {
    kinds: [OfKind; SourceKind::ALL.len()],
    pub pause_period: Option<SignedDuration>,
    /// Restarts wait until this is removed.
    pub hold: bool,
    /// An Argo Rollout is to restart its pods, with no new revision.
    pub restarts_in_place: bool,
    pub problems: Vec<Problem>,
}

/// What it asks for one kind of source.
#[derive(Clone, Debug, Default)]
struct OfKind {
    /// From the annotation for all kinds.
    general_auto: Option<bool>,
    auto: Option<bool>,
    /// It follows the referenced sources that have the `match` annotation.
    search: bool,
    listed: Vec<Listed>,
    excluded: Vec<String>,
}

/// Whether any annotation says which sources of this kind to follow, even if that is none.
fn choose_for(annotations: &Annotations, kind: SourceKind) -> bool {
    [AUTO, SEARCH, AUTO_OF[kind as usize], LIST_OF[kind as usize]].iter().any(|key| annotations.contains_key(*key))
}

fn kind_among(keys: ByKind, key: &str) -> Option<SourceKind> {
    SourceKind::ALL.into_iter().find(|kind| keys[*kind as usize] == key)
}

/// Whether an annotation of the pod template has any effect. `inherited` are the kinds that go by the template.
fn counts_on_template(key: &str, of_template: &Annotations, inherited: &[SourceKind]) -> bool {
    match key {
        AUTO | SEARCH => !inherited.is_empty(),
        PAUSE_PERIOD => inherited == SourceKind::ALL || inherited.iter().any(|kind| choose_for(of_template, *kind)),
        _ => {
            let own_kind = [AUTO_OF, LIST_OF, EXCLUDE_OF].into_iter().find_map(|keys| kind_among(keys, key));
            own_kind.is_none_or(|kind| inherited.contains(&kind))
        }
    }
}

impl Wishes {
    /// Each kind goes by the pod template, unless the workload's own annotations choose for that kind.
    pub fn read(own: &Annotations, of_template: &Annotations) -> Self {
        let inherited: Vec<SourceKind> = SourceKind::ALL.into_iter().filter(|kind| !choose_for(own, *kind)).collect();
        let mut wishes = Self::default();
        for (key, value) in own.iter().filter(|(key, _)| is_relevant(key)) {
            let problem = wishes.take(key, value, &SourceKind::ALL).err();
            wishes.problems.extend(problem);
        }
        for (key, value) in of_template.iter().filter(|(key, _)| is_relevant(key) && !own.contains_key(*key)) {
            let problem = if counts_on_template(key, of_template, &inherited) {
                wishes.take(key, value, &inherited).err()
            } else {
                let what = "on the pod template has no effect, since the workload has such annotations itself";
                Some(Problem::new(key, what, format!("{key}=VALUE")))
            };
            wishes.problems.extend(problem);
        }
        wishes
    }

    /// Takes in one annotation. Part of it may count even if it has a problem. One for all kinds counts for `kinds`.
    fn take(&mut self, key: &str, value: &str, kinds: &[SourceKind]) -> Result<(), Problem> {
        match key {
            AUTO => {
                for kind in kinds {
                    self.kinds[*kind as usize].general_auto = auto(key, value);
                }
                flag(key, value)?;
            }
            SEARCH => {
                for kind in kinds {
                    self.kinds[*kind as usize].search = flag(key, value)?;
                }
            }
            HOLD => self.hold = flag(key, value)?,
            PAUSE_PERIOD => self.pause_period = Some(duration(key, value)?),
            ROLLOUT_STRATEGY => match value.trim() {
                "restart" => self.restarts_in_place = true,
                "rollout" => {}
                _ => return Err(Problem::new(key, "is neither rollout nor restart", format!("{key}=rollout"))),
            },
            MATCH | IGNORE => {
                let what = "has no effect here: it belongs on a ConfigMap or Secret";
                return Err(Problem::new(key, what, format!("{key}-")));
            }
            _ => self.take_for_one_kind(key, value)?,
        }
        Ok(())
    }

    fn take_for_one_kind(&mut self, key: &str, value: &str) -> Result<(), Problem> {
        if let Some(kind) = kind_among(AUTO_OF, key) {
            self.kinds[kind as usize].auto = auto(key, value);
            flag(key, value)?;
        } else if let Some(kind) = kind_among(LIST_OF, key) {
            self.kinds[kind as usize].take_list(key, value, AUTO_OF[kind as usize])?;
        } else if let Some(kind) = kind_among(EXCLUDE_OF, key) {
            self.kinds[kind as usize].excluded = listed::entries(value).map(str::to_owned).collect();
        } else {
            return Err(Problem::unknown(key, value));
        }
        Ok(())
    }

    /// Whether every referenced source of this kind counts.
    pub fn is_automatic(&self, kind: SourceKind, auto_all: bool) -> bool {
        let OfKind { general_auto, auto, .. } = self.kinds[kind as usize];
        auto == Some(true) || general_auto == Some(true) || (auto_all && general_auto.is_none() && auto.is_none())
    }

    /// Whether a referenced source of this kind counts if it has the `match` annotation.
    pub fn searches(&self, kind: SourceKind) -> bool {
        self.kinds[kind as usize].search
    }

    pub fn listed(&self, kind: SourceKind) -> &[Listed] {
        &self.kinds[kind as usize].listed
    }

    /// The sources that its lists name without an expression.
    pub fn named(&self) -> impl Iterator<Item = SourceId> {
        SourceKind::ALL.into_iter().flat_map(|kind| {
            let literal = self.listed(kind).iter().filter(|listed| listed.is_a_name());
            literal.map(move |listed| SourceId { kind, name: listed.text.clone() })
        })
    }

    /// Whether one of its lists names or matches this source.
    pub fn lists(&self, source: &SourceId) -> bool {
        self.listed(source.kind).iter().any(|listed| listed.matches(&source.name))
    }

    pub fn excludes(&self, source: &SourceId) -> bool {
        self.kinds[source.kind as usize].excluded.contains(&source.name)
    }

    /// Whether it follows any source at all. To opt out of `auto_all`, it need not name a kind that few clusters have.
    pub fn opts_in(&self, auto_all: bool) -> bool {
        SourceKind::ALL.into_iter().any(|kind| {
            let auto_all = auto_all && SourceKind::BUILT_IN.contains(&kind);
            self.searches(kind) || self.is_automatic(kind, auto_all) || !self.listed(kind).is_empty()
        })
    }
}

/// As in Reloader, a value that can't be read is false, and an empty one says nothing.
fn auto(key: &str, value: &str) -> Option<bool> {
    (!value.is_empty()).then(|| flag(key, value).unwrap_or(false))
}

impl OfKind {
    /// Keeps the entries that can be read. `auto_key` is the annotation that someone who lists "true" has meant.
    fn take_list(&mut self, key: &str, value: &str, auto_key: &str) -> Result<(), Problem> {
        if value.trim().eq_ignore_ascii_case("true") {
            self.auto = Some(true);
            let what = format!("takes names, not \"true\"; it is treated as {auto_key}");
            return Err(Problem::new(key, &what, format!("{key}- {auto_key}=true")));
        }
        let (entries, fault) = listed::parse(value);
        self.listed = entries;
        match fault {
            Some(what) => Err(Problem::new(key, &what, format!("{key}=NAME,NAME"))),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{self, text_of};
    use crate::model::{Hold, Restart};
    use crate::reload::annotations::known;
    use crate::reload::listed::MOST_LISTED;
    use crate::reload::record::Record;

    fn wishes(key: &str, value: &str) -> Wishes {
        Wishes::read(&Annotations::from([(key.into(), value.into())]), &Annotations::new())
    }

    #[test]
    fn a_huge_expression_is_left_out_before_it_is_parsed() {
        let wishes = wishes(LIST_OF[0], &format!("app,{}", r"\pL".repeat(80_000)));
        assert_eq!(wishes.listed(SourceKind::ALL[0]).len(), 1);
        assert!(wishes.problems[0].text.contains("limit of 1024 bytes"), "{:?}", wishes.problems);
    }

    #[test]
    fn the_expressions_of_a_list_have_one_limit() {
        assert_eq!(wishes(LIST_OF[0], &r"app-\w+,".repeat(100)).problems, []);
        let problems = wishes(LIST_OF[0], &r"\w{4},".repeat(100)).problems;
        assert!(problems[0].text.contains("limit of 4 MiB"), "{problems:?}");
    }

    #[test]
    fn any_annotation_is_read_or_named_in_a_short_printable_problem() {
        let pieces = &[
            "true",
            "false",
            "skip-gates",
            "5m",
            "-",
            "1",
            "a",
            ",",
            " ",
            "\n",
            "\u{1b}",
            "é",
            ".*",
            "(",
            ")",
            "|",
            "[",
            "]",
            "{99}",
            r"\w",
            "(?i)",
            "#",
            "(?x)",
            "/",
            "secret/",
        ];
        let keys = (prop::sample::select(known().collect::<Vec<_>>()), "[a-z]?").prop_map(|(key, slip)| slip + key);
        fuzz::check(500, (keys, text_of(pieces, 12)), |(key, value)| {
            let wishes = wishes(&key, &value);
            assert!(known().any(|known| known == key) || !wishes.problems.is_empty());
            for problem in &wishes.problems {
                assert!(problem.text.len() < 1000 && !problem.text.contains(char::is_control), "{problem:?}");
            }
            assert!(SourceKind::ALL.into_iter().all(|kind| wishes.listed(kind).len() <= MOST_LISTED));

            let restart = matches!(Restart::parse(&value), Some(Restart::Unknown(text)) if text.contains('\n'));
            let hold = matches!(Hold::parse(&value), Some(Hold::Unknown(text)) if text.contains('\n'));
            assert!(!restart && !hold, "a message would quote a line break");

            let stored = serde_json::json!({"items": {&value: ["digest", 1]}});
            assert!(serde_json::from_value::<Record>(stored).unwrap().parsed_items().count() <= 1);
        });
    }
}
