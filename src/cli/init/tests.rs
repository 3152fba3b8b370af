//! The guesses of `init`, for a server that is made up. The built-in hints are tried on a control plane.

use serde_json::{Value, json};

use super::*;
use crate::api::SetKind;

const LEDGER: &str = r#"
parameters:
  - {name: port, default: 8080}
  - {name: user, default: admin}
  - {name: passwordSecret, optional: true, description: The Secret with the password.}
  - {name: passwordKey, default: password}
connection:
  basicAuth: {secretName: $(params.passwordSecret), username: $(params.user), passwordKey: $(params.passwordKey)}
gates: [{name: healthy, http: {port: $(params.port)}}]
hints:
  containers:
    - when: [{image: ledger}]
      unless: [{argument: backup}]
      values:
        - {parameter: port, from: [{port: admin}, {argument: '--listen=.*:(\d+)'}]}
        - {parameter: user, from: [{env: ADMIN}]}
  secrets:
    - parameter: passwordSecret
      keyParameter: passwordKey
      when: &password [{env: 'PASSWORD(_FILE)?'}]
      from: *password
  tls:
    - {when: [{env: CLIENT_AUTH=true}], ca: [{env: CA}], cert: [{env: CERT}], key: [{env: KEY}]}
    - {when: [{env: URL=https:.*}], ca: [{env: CA}, {file: /ca/ca.crt}]}
  notes: [{when: [{env: OLD}], text: Upgrade first.}]
"#;

const WATCHED: &str = "
parameters: [{name: watcher, default: watcher}, {name: token, description: What to say.}]
gates: [{name: watched, exec: {container: $(params.watcher), command: [ask, $(params.token)]}}]
hints:
  containers: [{when: [{image: cache}]}, {when: [{image: cache, port: watch}], parameter: watcher}]
";

fn entry(name: &str, yaml: &str) -> Entry {
    Entry { name: name.into(), is_built_in: true, spec: serde_saphyr::from_str(yaml).unwrap() }
}

fn entries() -> Vec<Entry> {
    vec![entry("ledger", LEDGER), entry("watched", WATCHED)]
}

fn spec_of(pod: Value) -> Value {
    json!({"serviceName": "peers", "updateStrategy": {"type": "OnDelete"}, "template": {"spec": pod}})
}

fn set_of(spec: &Value) -> Set<'_> {
    Set { kind: SetKind::StatefulSet, namespace: "shop", name: "db", spec }
}

fn init_among(entries: &[Entry], spec: &Value) -> Result<String, Failure> {
    let set = set_of(spec);
    Ok(compose(&set, choose(entries, &set)?.as_ref(), None)?.join("\n"))
}

/// The text, and the spec in it.
fn init(pod: Value) -> (String, Value) {
    let text = init_among(&entries(), &spec_of(pod)).unwrap();
    let policy: Value = serde_saphyr::from_str(&text).unwrap();
    (text, policy["spec"].clone())
}

/// For a pod whose one container is a ledger with these fields.
fn init_ledger(mut container: Value, volumes: Value) -> (String, Value) {
    container["name"] = json!("main");
    container["image"] = json!("ledger:1");
    init(json!({"containers": [container], "volumes": volumes}))
}

fn env(variables: &[(&str, &str)]) -> Value {
    variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

fn secret(name: &str, key: &str) -> Value {
    json!({"secretKeyRef": {"name": name, "key": key}})
}

/// The comments as one line.
fn prose(text: &str) -> String {
    let comments = text.lines().filter_map(|line| Some(line.split_once("# ")?.1));
    comments.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

fn message(result: Result<String, Failure>) -> String {
    let Err(Failure::Error(message)) = result else { panic!("{result:?}") };
    message
}

#[test]
fn a_set_with_the_defaults_gets_no_parameter() {
    let (text, spec) = init_ledger(json!({"ports": [{"name": "admin", "containerPort": 8080}]}), json!([]));
    assert_eq!(spec, json!({"targetRef": {"name": "db"}, "procedure": {"name": "ledger"}}));
    assert!(
        text.contains("ondelete check db -f FILE") && !text.contains("patch") && !text.contains("Secret"),
        "{text}"
    );
}

#[test]
fn only_the_whole_name_of_an_image_counts() {
    for (image, fits) in [
        ("ledger", true),
        ("mirror:5000/team/ledger:1.2@sha256:ab", true),
        ("ledger@sha256:ab", true),
        ("ledger-exporter:1", false),
        ("team/old-ledger", false),
        ("ledger/proxy:ledger", false),
    ] {
        let (text, spec) = init(json!({"containers": [{"name": "main", "image": image}]}));
        assert_eq!((spec["procedure"].is_object(), text.contains("bare policy")), (fits, !fits), "{image}");
    }
}

#[test]
fn a_helper_with_the_servers_image_is_not_the_server() {
    let app = json!({"name": "app", "image": "app"});
    let port = json!([{"containerPort": 1}]);
    let tool = json!({"name": "tool", "image": "ledger"});
    let backup = json!({"name": "backup", "image": "ledger", "args": ["-c", "ledger backup"], "ports": port});
    assert_eq!(init(json!({"containers": [app, tool, backup]})).1, json!({"targetRef": {"name": "db"}}));

    let server = json!({"name": "server", "image": "ledger", "ports": port});
    assert_eq!(init(json!({"containers": [app, tool, backup, server]})).1["container"], "server");
}

#[test]
fn the_default_container_is_the_main_one() {
    let mut spec = spec_of(json!({"containers": [{"name": "app", "image": "app"}, {"name": "db", "image": "ledger"}]}));
    spec["template"]["metadata"] = json!({"annotations": {"kubectl.kubernetes.io/default-container": "db"}});
    let text = init_among(&entries(), &spec).unwrap();
    assert!(text.contains("procedure: {name: ledger}") && !text.contains("container:"), "{text}");
}

#[test]
fn a_procedure_needs_all_of_its_containers_and_beats_one_for_a_sidecar() {
    let cache = json!({"name": "cache", "image": "cache", "ports": [{"name": "watch", "containerPort": 1}]});
    assert!(init(json!({"containers": [cache]})).1["procedure"].is_null());

    let watcher = json!({"name": "eye", "image": "cache", "ports": [{"name": "watch", "containerPort": 2}]});
    let ledger = json!({"name": "ledger", "image": "ledger", "ports": [{"containerPort": 3}]});
    let (text, spec) = init(json!({"containers": [cache, ledger, watcher]}));
    assert_eq!(spec["procedure"], json!({"name": "watched", "with": {"watcher": "eye", "token": "change-me"}}));
    assert!(prose(&text).contains("Give a value to token (What to say).") && text.contains("--allow-exec"), "{text}");
}

#[test]
fn a_tie_asks_for_a_choice() {
    let copy = Entry { is_built_in: false, ..entry("ledger", LEDGER) };
    let spec = spec_of(json!({"containers": [{"name": "main", "image": "ledger"}]}));
    let message = message(init_among(&[entry("ledger", LEDGER), copy], &spec));
    assert!(message.contains("ledger, rolloutprocedure/ledger") && message.contains("--procedure"), "{message}");
}

#[test]
fn a_chosen_procedure_reads_the_main_container_of_a_set_that_it_does_not_know() {
    let spec = spec_of(json!({"containers": [{"name": "main", "image": "ours", "args": ["--listen", ":9090"]}]}));
    let text = compose(&set_of(&spec), Some(&entry("ledger", LEDGER)), Some("old")).unwrap().join("\n");
    assert!(text.contains("does not look like") && text.contains(r#"port: "9090""#), "{text}");
    assert!(prose(&text).contains("Merge this into the policy old by hand"), "{text}");
}

#[test]
fn a_value_is_taken_only_if_it_is_one_plain_word() {
    let with = |variables: Value| init_ledger(json!({"env": variables}), json!([]));
    assert_eq!(with(env(&[("ADMIN", "first"), ("ADMIN", "no")])).1["procedure"]["with"], json!({"user": "no"}));
    let hidden = json!([{"name": "ADMIN", "valueFrom": secret("db", "user")}]);
    for variables in [env(&[("ADMIN", "$(OTHER)")]), env(&[("ADMIN", "a\nb: c")]), env(&[("ADMIN", "-x")]), hidden] {
        let (text, spec) = with(variables);
        assert!(spec["procedure"]["with"].is_null() && text.contains("the parameter user needs a value"), "{text}");
    }
}

#[test]
fn a_password_is_followed_to_its_secret() {
    let variable = json!({"env": [{"name": "PASSWORD", "valueFrom": secret("auth", "password")}]});
    let (text, spec) = init_ledger(variable, json!([]));
    assert_eq!(spec["procedure"]["with"], json!({"passwordSecret": "auth"}));
    assert!(prose(&text).contains("the right to read Secrets"), "{text}");

    let whole = json!({"secret": {"secretName": "auth"}});
    let renamed = json!({"secret": {"secretName": "auth", "items": [{"key": "root", "path": "in/pw"}]}});
    let projected =
        |names: [&str; 2]| json!({"projected": {"sources": names.map(|name| json!({"secret": {"name": name}}))}});
    for (mount, volume, key) in [
        (json!({"mountPath": "/run/in/"}), whole.clone(), Some("pw")),
        (json!({"mountPath": "/run/in/pw", "subPath": "root"}), whole.clone(), Some("root")),
        (json!({"mountPath": "/run"}), renamed.clone(), Some("root")),
        (json!({"mountPath": "/run/in"}), projected(["auth", "auth"]), Some("pw")),
        (json!({"mountPath": "/run/in"}), projected(["auth", "other"]), None),
        (json!({"mountPath": "/run/in"}), renamed, None),
        (json!({"mountPath": "/run/i"}), whole.clone(), None),
        (json!({"mountPath": "/run"}), whole, None),
        (json!({"mountPath": "/run/in"}), json!({"emptyDir": {}}), None),
    ] {
        let named = |mut object: Value| {
            object["name"] = json!("volume");
            json!([object])
        };
        let container = json!({"env": env(&[("PASSWORD_FILE", "/run/in/pw")]), "volumeMounts": named(mount.clone())});
        let expected = match key {
            Some(key) => json!({"passwordSecret": "auth", "passwordKey": key}),
            None => json!({"passwordSecret": "db-rollout-password"}),
        };
        assert_eq!(init_ledger(container, named(volume.clone())).1["procedure"]["with"], expected, "{mount} {volume}");
    }
}

#[test]
fn a_literal_password_is_never_printed() {
    let mounts = json!([{"name": "keys", "mountPath": "/keys"}]);
    let volumes = json!([{"name": "keys", "secret": {"secretName": "keys"}}]);
    let (text, _) = init_ledger(json!({"env": env(&[("PASSWORD", "hunter2")]), "volumeMounts": mounts}), volumes);
    assert!(!text.contains("hunter2") && prose(&text).contains("the variable PASSWORD is a literal"), "{text}");
    assert!(
        text.contains("kubectl create secret generic db-rollout-password -n shop --from-file=password=FILE"),
        "{text}"
    );
    assert!(prose(&text).contains("the server's has it: keys."), "{text}");
}

#[test]
fn tls_is_always_verified() {
    let tls = |container: Value| {
        let (text, spec) = init_ledger(container, json!([{"name": "tls", "secret": {"secretName": "tls"}}]));
        assert!(!text.contains("insecureSkipVerify"), "{text}");
        spec["connection"]["tls"].clone()
    };
    let name = "db-0.peers.shop.svc.cluster.local";
    let mounts = json!([{"name": "tls", "mountPath": "/ca"}]);
    assert!(tls(json!({"env": env(&[("URL", "http://https:1")]), "volumeMounts": mounts})).is_null());
    assert_eq!(
        tls(json!({"env": env(&[("URL", "https://db")]), "volumeMounts": mounts})),
        json!({"ca": secret("tls", "ca.crt"), "serverName": name})
    );
    assert_eq!(
        tls(json!({"readinessProbe": {"httpGet": {"scheme": "HTTPS"}}})),
        json!({"ca": secret("db-rollout-ca", "ca.crt"), "serverName": name})
    );
    let mutual = env(&[("CLIENT_AUTH", "true"), ("CA", "/ca/root"), ("CERT", "/ca/cert"), ("KEY", "/elsewhere")]);
    let [cert, key] = ["tls.crt", "tls.key"].map(|key| secret("db-rollout-client", key));
    assert_eq!(
        tls(json!({"env": mutual, "volumeMounts": mounts})),
        json!({"ca": secret("tls", "root"), "cert": cert, "key": key, "serverName": name})
    );
}

#[test]
fn a_note_appears_only_with_its_sign() {
    assert!(init_ledger(json!({"env": env(&[("OLD", "")])}), json!([])).0.contains("Upgrade first."));
    assert!(!init_ledger(json!({"env": env(&[("OLDER", "")])}), json!([])).0.contains("Upgrade first."));
}

#[test]
fn text_from_the_set_stays_text() {
    for name in
        ["no", "1e3", "0o7", "2024-01-01", "a: b # c", "\"}\nmode: Observe", "\\\u{1b}[2J\u{85}\u{2028}é\u{202e}"]
    {
        let image = format!("ledger{}", name.replace(':', ""));
        let spec = spec_of(json!({"containers": [
            {"name": "app", "image": "app"},
            {"name": name, "image": image, "ports": [{"containerPort": 1}]},
        ]}));
        let entry = entry("ledger", &LEDGER.replace("{image: ledger}", "{image: ledger.*}"));
        let set = set_of(&spec);
        let lines = yaml::policy(&set, Some(&entry), &draft::draft(&entry, &set));
        let steers = |c: char| c.is_control() || "\u{2028}\u{202e}".contains(c);
        assert!(!lines.concat().contains(steers) && lines.concat().contains("container: \""), "{lines:?}");
        let policy: Value = serde_saphyr::from_str(&lines.join("\n")).unwrap();
        assert_eq!(
            policy["spec"],
            json!({"targetRef": {"name": "db"}, "container": name, "procedure": {"name": "ledger"}})
        );
    }
}

#[test]
fn a_policy_that_would_be_invalid_is_not_printed() {
    let spec = spec_of(json!({"containers": [{"name": "main", "image": "ledger", "args": ["--listen=:99999"]}]}));
    assert!(message(init_among(&entries(), &spec)).contains("ledger gives no valid policy"));
}

#[test]
fn a_mistake_in_hints_is_named() {
    for (right, wrong, mistake) in [
        ("{env: OLD}", "{env: 'OLD=('}", r#""(" is not a regular expression"#),
        ("{env: OLD}", "{}", "a sign needs one of"),
        ("keyParameter: passwordKey", "keyParameter: key", "there is no parameter key"),
        ("when: [{image: ledger}]", "when: []", "would fit any set"),
    ] {
        let error = check_hints(&entry("ledger", &LEDGER.replace(right, wrong))).unwrap_err();
        assert!(error.contains(mistake), "{error}");
    }
}

#[test]
fn each_built_in_procedure_has_hints_with_no_mistake() {
    for entry in catalog::built_in() {
        assert!(!entry.spec.hints.containers.is_empty(), "{}", entry.name);
        assert_eq!(check_hints(&entry), Ok(()));
    }
}
