//! Tables of paths, and properties on random ones.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::fuzz::{self, text_of};
use crate::policy::pattern::PatternError;

/// How many values a path yields, and the effort of finding them.
fn walk(path: &JsonPath, reply: &Json) -> Result<(usize, usize), Exhausted> {
    let mut effort = Effort::default();
    let mut count = 0;
    path.select(reply, &mut effort, |_, _| {
        count += 1;
        Ok(())
    })?;
    Ok((count, effort.spent()))
}

pub fn select(path: &str, reply: &str) -> Vec<Value> {
    let mut values = Vec::new();
    let (path, reply) = (JsonPath::parse(path).unwrap(), Json::parse(reply).unwrap());
    let walked = path.select(&reply, &mut Effort::default(), |value, _| {
        values.push(json!(value));
        Ok(())
    });
    walked.unwrap();
    values
}

fn list_of(item: &str, bytes: usize) -> String {
    format!("[{}]", vec![item; bytes / (item.len() + 1)].join(","))
}

/// Replies of about this size, each the worst for some kind of path.
fn hard_replies(bytes: usize) -> Vec<Json> {
    let chain = |open: &str, core: &str, close: &str| format!("{}{core}{}", open.repeat(100), close.repeat(100));
    let beside_many_keys = |large: String| {
        let keys: String = (0..bytes / 30).map(|key| format!(r#","{key:05}":0"#)).collect();
        format!(r#"{{"a":{large},"b":{large}{keys}}}"#)
    };
    let texts = [
        list_of("0", bytes),
        list_of(r#"{"a":"ab","b":[1,{"a":1}]}"#, bytes),
        list_of(&chain("[", "0", "]"), bytes),
        chain(r#"{"a":"#, &list_of("[0]", bytes), "}"),
        beside_many_keys(list_of("0", bytes / 3)),
        beside_many_keys(format!("{:?}", "a".repeat(bytes / 3))),
    ];
    texts.iter().map(|text| Json::parse(text).unwrap()).collect()
}

#[test]
fn a_path_that_outgrows_the_reply_is_refused() {
    for (path, why) in [
        ("$[?count($..[?@.state == 'X']) > 0]", Costly::SearchInFilter),
        ("$[?$[*]]", Costly::SearchInFilter),
        ("$[?!$.a[1:]]", Costly::SearchInFilter),
        ("$[?@.a && (@.b || length(value($[?@.x])) > 1)]", Costly::SearchInFilter),
        ("$[?@[?match(value($.*), 'a')]]", Costly::SearchInFilter),
        ("$..a..b", Costly::NestedDescent),
        ("$..[?@..a]", Costly::NestedDescent),
        ("$..a[?count(@.b..c) > 1]", Costly::NestedDescent),
        (&format!("${}", "[*,*,*,*,*,*,*,*,*,*]".repeat(6)), Costly::Repeats),
        (&format!("${}", "[0:,:9]".repeat(5)), Costly::Repeats),
        (&format!("${}", "[0,-1]".repeat(5)), Costly::Repeats),
        (&format!("${}", r#"['a',"\u0061"]"#.repeat(5)), Costly::Repeats),
        ("$[*,*,*][?@[*,*,*][?@,?@]]", Costly::Repeats),
    ] {
        assert_eq!(JsonPath::parse(path).unwrap().check_cost(), Err(why), "{path}");
    }
}

#[test]
fn text_past_a_limit_is_refused_by_the_parser() {
    let nested = format!("{}{}", "[?@".repeat(24), "]".repeat(24));
    for (path, why) in [
        (format!("$['{}']{nested}", ")".repeat(30)), PathError::TooDeep),
        (format!("$[?{}@{} == 1]", "length(".repeat(9), ")".repeat(9)), PathError::TooDeep),
        (format!("${}", ".a".repeat(9000)), PathError::TooLong),
        ("$[?match(@.a, @.b)]".into(), PathError::PatternFromReply),
        ("$[?search(@, value($.b))]".into(), PathError::PatternFromReply),
        (format!("$[?{}]", ["match(@, 'a')"; 9].join("||")), PathError::TooManyPatterns),
        (r"$[?match(@, '\\w{40}') || search(@, '\\w{40}')]".into(), PathError::Pattern(PatternError::TooLarge)),
    ] {
        assert_eq!(JsonPath::parse(&path).unwrap_err(), why, "{path}");
    }
}

#[test]
fn ordinary_paths_are_valid_and_judged_on_the_hardest_replies() {
    let replies = hard_replies(1 << 20);
    for text in [
        "$..state",
        "$.a[*].b[?@.x == 1]",
        "$[?$.a == $.b]",
        "$[?length($.a) > length(@) || search($.b, 'b')]",
        "$[?@ == $.a]",
        "$[?@..a]..b",
        "$['a','b'][0,1,2]['((((((((((']",
    ] {
        let path = JsonPath::parse(text).unwrap();
        assert_eq!(path.check_cost(), Ok(()), "{text}");
        assert!(replies.iter().all(|reply| walk(&path, reply).is_ok()), "{text}");
    }
}

#[test]
fn a_pattern_is_compiled_once_for_eight_thousand_rows() {
    let rows: Value = (0..8000).map(|row| json!({"index": format!("logs-{row}"), "state": "STARTED"})).collect();
    let path = JsonPath::parse(r"$[?match(@.index, '\\w+-\\d+')]").unwrap();
    let (count, effort) = walk(&path, &Json::parse(&rows.to_string()).unwrap()).unwrap();
    assert_eq!((path.check_cost(), count), (Ok(()), 8000));
    assert!(effort < 8000 * 30, "{effort}");
}

#[test]
fn a_comparison_never_passes_on_values_that_have_no_order() {
    let reply = r#"[{"a": true, "b": false}, {"a": [2], "b": [1]}, {}, {"a": 2, "b": 1.5}]"#;
    assert_eq!(select("$[?@.a > @.b].a", reply), [2]);
    assert_eq!(select("$[?@.a >= @.b]", reply).len(), 1);
    assert_eq!(select("$[?@.a == @.b]", reply), [json!({})]);
}

#[test]
fn an_index_from_the_end_counts_in_a_comparison_too() {
    assert_eq!(select("$[?@[-1] == 2][0]", "[[1, 2], [2, 3]]"), [1]);
}

fn one_of(texts: &'static [&'static str]) -> BoxedStrategy<String> {
    prop::sample::select(texts).prop_map(str::to_owned).boxed()
}

/// Valid paths. They leave out the comparisons of the two tests above, which `serde_json_path` gets wrong.
fn paths() -> impl Strategy<Value = String> {
    let plain = one_of(&["'a'", "\"b\"", "0", "1", "*", "1:", ":-1", "::-1", "-1:0:-2", "-9:9:2", "::0", " 0 : 2 "]);
    let segments = |selector: BoxedStrategy<String>| {
        let union = prop::collection::vec(selector, 1..3).prop_map(|all| all.join(","));
        let bracketed = (one_of(&["", "", "", ".."]), union).prop_map(|(lead, all)| format!("{lead}[{all}]"));
        let segment = prop_oneof![one_of(&[".a", ".b", ".*", "..a", "..*", " .a"]), bracketed];
        prop::collection::vec(segment, 0..3).prop_map(|all| all.concat())
    };
    let selector = plain.prop_recursive(2, 12, 3, move |selector| {
        let query = (one_of(&["@", "@", "@", "$"]), segments(selector)).prop_map(|(from, rest)| from + &rest).boxed();
        let singular = one_of(&["@", "@.a", "@.b", "@[0]", "@['a'].a", "$", "$.a", "$.b", "$[0]"]);
        let literal = one_of(&["0", "1", "1.0", "-1e0", "'a'", "'ab'", "null"]);
        let operand = prop_oneof![
            singular.clone(),
            literal.clone(),
            singular.prop_map(|query| format!("length({query})")),
            (one_of(&["count", "value"]), query.clone()).prop_map(|(name, query)| format!("{name}({query})")),
        ]
        .boxed();
        let test = prop_oneof![
            (one_of(&["", "!"]), query).prop_map(|(not, query)| not + &query),
            (operand.clone(), one_of(&["==", " != ", "<", "<="]), operand.clone()).prop_map(|(a, op, b)| a + &op + &b),
            (operand.clone(), one_of(&[">", ">="]), literal).prop_map(|(a, op, b)| a + &op + &b),
            (one_of(&["match", "!search"]), operand, one_of(&["a", "a.*", "b|a", "(", ""]))
                .prop_map(|(name, subject, pattern)| format!("{name}({subject}, '{pattern}')")),
        ]
        .boxed();
        let joined = (test.clone(), one_of(&["&&", " || "]), test.clone()).prop_map(|(a, op, b)| a + &op + &b).boxed();
        prop_oneof![test, joined.clone(), joined.prop_map(|test| format!("!({test})"))]
            .prop_map(|test| format!("?{test}"))
    });
    segments(selector.boxed()).prop_map(|rest| format!("${rest}"))
}

fn replies() -> impl Strategy<Value = Value> {
    let leaf =
        prop::sample::select(vec![json!(0), json!(1), json!(-1.0), json!("a"), json!("ab"), json!(true), json!(null)]);
    leaf.prop_recursive(4, 30, 4, |value| {
        let members = prop::collection::btree_map(one_of(&["a", "b", "c"]), value.clone(), 0..4);
        prop_oneof![prop::collection::vec(value, 0..4).prop_map(Value::from), members.prop_map(|all| json!(all))]
    })
}

#[test]
fn it_yields_what_serde_json_path_yields() {
    fuzz::check(500, (paths(), replies()), |(path, reply)| {
        if matches!(JsonPath::parse(&path), Err(PathError::TooDeep | PathError::TooManyPatterns)) {
            return;
        }
        let theirs = serde_json_path::JsonPath::parse(&path).unwrap();
        let expected: Vec<Value> = theirs.query(&reply).into_iter().cloned().collect();
        assert_eq!(select(&path, &reply.to_string()), expected);
    });
}

#[test]
fn any_text_is_parsed_or_refused_as_serde_json_path_does() {
    let pieces = &[
        "$", "@", ".", "..", "a", "é", "*", "[", "]", "[?", "[?@", "(", ")", "'", "\"", "'a'", ",", ":", "0", "1", "-",
        "e", " ", "!", "==", "<", "&&", "||", "\\", r"\u0061", r"\uD83D", r"\uDE00", "null", "length(", "count(",
        "match(",
    ];
    let change = (paths(), any::<prop::sample::Index>(), text_of(pieces, 2)).prop_map(|(mut path, place, piece)| {
        path.insert_str(place.index(path.len() + 1), &piece);
        path
    });
    fuzz::check(1000, prop_oneof![text_of(pieces, 8).prop_map(|rest| format!("${rest}")), change], |text| {
        // Parsing must end on the longest text too.
        let _ = JsonPath::parse(&text.repeat(16_000 / text.len()).replace('$', "").replacen("", "$", 1));
        let ours = JsonPath::parse(&text);
        if !matches!(ours, Ok(_) | Err(PathError::Syntax { .. })) {
            return;
        }
        // It allows no blank before `..`, and the RFC does.
        let agree = serde_json_path::JsonPath::parse(&text).is_ok() == ours.is_ok();
        let has_such_a_blank = BLANKS.iter().any(|blank| text.contains(&format!("{blank}..")));
        assert!(agree || (ours.is_ok() && has_such_a_blank), "{ours:?}");
    });
}

const BLANKS: [char; 4] = [' ', '\t', '\n', '\r'];

#[test]
fn any_blank_may_come_before_a_descendant_segment() {
    for blank in BLANKS {
        assert!(JsonPath::parse(&format!("${blank}..[:-1]")).is_ok(), "{blank:?}");
    }
}

/// Quadratic work would be thousands of times the reply. `ONDELETE_FUZZ_SECONDS` also makes the replies full size.
#[test]
fn an_accepted_path_takes_effort_in_proportion_to_the_reply() {
    let bytes = if fuzz::is_long() { 1 << 20 } else { 16 << 10 };
    let replies = hard_replies(bytes);
    fuzz::check(100, paths(), |text| {
        let Some(path) = JsonPath::parse(&text).ok().filter(|path| path.check_cost().is_ok()) else { return };
        for reply in &replies {
            let bound = 4 * text.len() * bytes;
            let effort = walk(&path, reply).map_or(usize::MAX, |(_, effort)| effort);
            assert!(effort <= bound || (effort == usize::MAX && Effort::default().spend(bound).is_err()), "{effort}");
        }
    });
}
