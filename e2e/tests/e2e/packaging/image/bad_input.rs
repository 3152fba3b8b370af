//! The scripts name the cause of a refusal, and write no archive.

use super::*;

#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) {
    let folder = scratch("refused");
    let error = run_blocking(command.current_dir(&folder)).expect_err(cause).to_string();
    assert!(error.contains(cause), "{error}");
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0, "{cause}");
}

#[test]
fn build_refuses_bad_arguments() {
    assert_refused(script("build").arg("--push"), "unknown argument --push");
    assert_refused(script("build").arg("--output"), "--output needs a value");
    assert_refused(script("build").args(["--output", "--profile", "dev"]), "--output needs a value");
    assert_refused(script("build").args(["--output", "."]), ". is a folder");
    assert_refused(script("build").args(["--output", "out.tar", "--profile", "fast"]), "release or dev, not fast");
}

#[test]
fn build_refuses_a_copy_without_git_history() {
    let copy = PathBuf::from(overlay(json!({})));
    assert_refused(&mut PACKAGES.script(&copy.join("deploy/image/build"), PROGRAMS), "is not a git checkout");
}

#[test]
fn pack_refuses_what_could_not_run() {
    assert_refused(script("pack").args(["absent", "out.tar"]), "there is no file absent");
    assert_refused(script("pack").args([&path("LICENSE"), "out.tar"]), "is not a Linux program");
    assert_refused(script("pack").args(["/bin/sh", "out.tar"]), "is linked dynamically");
    assert_refused(script("pack").arg(stand_in_program(0)).arg("out.tar"), "neither amd64 nor arm64");
}

#[test]
fn combine_refuses_what_makes_no_index() {
    let (image, _) = stand_in_image(AMD64);
    assert_refused(script("combine").arg("out.tar").arg(&image), "usage: combine");
    assert_refused(script("combine").arg("out.tar").args([&image, &image]), "more than one archive is for amd64");
    assert_refused(script("combine").arg("out.tar").arg(&image).arg(path("LICENSE")), "is not the OCI archive");
}
