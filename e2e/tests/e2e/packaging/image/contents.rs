//! What the image holds, and what that may depend on.

use std::os::unix::fs::PermissionsExt;

use super::unpacked::Unpacked;
use super::*;

fn last_commit(format: &str) -> String {
    let mut git = Command::new("git");
    git.args(["log", "-1", "--no-show-signature", &format!("--format={format}")]).current_dir(repository(""));
    run_blocking(&git).unwrap().trim().to_owned()
}

fn time_of_commit() -> String {
    jiff::Timestamp::from_second(last_commit("%ct").parse().unwrap()).unwrap().to_string()
}

#[test]
fn it_has_the_usual_labels_and_a_user_that_is_not_root() {
    let image = config_of(archive());
    assert_eq!((image.text("/os"), image.text("/architecture")), tools::platform());
    assert_eq!(image["config"]["User"], "65532:65532");
    assert_eq!(image["config"]["Entrypoint"], json!(["/ondelete"]));
    assert_eq!(image["config"]["Cmd"], json!(["run"]));

    let label = |name: &str| image.text(&format!("/config/Labels/org.opencontainers.image.{name}"));
    let version = run_blocking(Unpacked::new(archive()).entry_point().arg("--version")).unwrap();
    assert_eq!(format!("{} {}\n", label("title"), label("version")), version);
    assert_eq!(label("revision").trim_end_matches("-dirty"), last_commit("%H"));
    assert_eq!(label("created"), time_of_commit());
    assert!(label("licenses").starts_with("Apache-2.0"));
    assert!(label("description").contains("StatefulSets"));
}

#[test]
fn it_has_a_static_binary_the_public_roots_and_the_notices() {
    let image = Unpacked::new(archive());
    let mut readelf = Command::new("readelf");
    let headers = run_blocking(readelf.args(["--program-headers", "--dynamic"]).arg(image.file("/ondelete"))).unwrap();
    assert!(headers.contains("LOAD") && !headers.contains("INTERP") && !headers.contains("NEEDED"), "{headers}");

    // Any further root would be one that only the building machine trusts.
    let roots = fs::read_to_string(image.file("/etc/ssl/certs/ca-certificates.crt")).unwrap();
    let public = fs::read_dir("/usr/share/ca-certificates/mozilla").unwrap().count();
    assert_eq!(roots.lines().filter(|line| *line == "-----BEGIN CERTIFICATE-----").count(), public);

    for (file, words) in [
        ("/LICENSE", "Apache License"),
        ("/usr/share/common-licenses/LGPL-2.1", "LESSER GENERAL PUBLIC LICENSE"),
        ("/usr/share/doc/libc6/copyright", "GNU C Library"),
        ("/usr/share/doc/ondelete/NOTICE", "linked statically"),
        ("/usr/share/doc/ondelete/toolchain", "libc6-dev 2."),
    ] {
        assert!(fs::read_to_string(image.file(file)).unwrap().contains(words), "{file}");
    }
}

#[tokio::test]
async fn the_packing_shows_nothing_of_the_folder_the_umask_or_the_clock() {
    let (first, digest) = stand_in_image(AMD64);
    let packed_at = jiff::Timestamp::now().as_second();

    let program = stand_in_program(AMD64);
    fs::set_permissions(&program, fs::Permissions::from_mode(0o400)).unwrap();
    let folder = scratch("else where");
    let mut pack = PACKAGES.script("/bin/sh".as_ref(), PROGRAMS);
    pack.args(["-c", r#"umask 077 && exec "$0" "$1" new/second.tar"#, &path("deploy/image/pack")]).arg(program);
    pack.current_dir(&folder).env("TMPDIR", &folder).env("TZ", "Asia/Tokyo");
    // A tar file counts in whole seconds.
    until("the next second", async || jiff::Timestamp::now().as_second() > packed_at).await;

    assert_eq!(run_blocking(&pack).unwrap().trim(), digest);
    assert!(fs::read(&first).unwrap() == fs::read(folder.join("new/second.tar")).unwrap(), "the archives differ");
    assert_eq!(config_of(&first).text("/created"), time_of_commit());
}

#[test]
fn it_names_its_source_if_told() {
    let archive = scratch("image").join("ondelete.tar");
    let source = "https://git.example/ondelete";
    run_blocking(script("pack").arg(stand_in_program(AMD64)).arg(&archive).arg(source)).unwrap();
    assert_eq!(config_of(&archive)["config"]["Labels"]["org.opencontainers.image.source"], source);
}
