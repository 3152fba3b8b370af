//! The workflows, and the scripts that they run, are linted.

use super::*;

#[test]
fn the_workflows_pass_actionlint() {
    let version = "1.7.12";
    let (system, processor) = tools::platform();
    let stem = format!("https://github.com/rhysd/actionlint/releases/download/v{version}/actionlint_{version}");
    let actionlint = tools::Tool {
        program: "actionlint",
        package: "actionlint",
        version: version.into(),
        probe: &["--version"],
        proof: version.into(),
        release: Some(tools::Release {
            url: format!("{stem}_{system}_{processor}.tar.gz"),
            sums: format!("{stem}_checksums.txt"),
            member: Some("actionlint".into()),
        }),
    };
    let workflows = fs::read_dir(repository(".github/workflows")).unwrap().map(|file| file.unwrap().path());
    let output = actionlint.command().args(workflows).current_dir(repository("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn the_images_scripts_pass_shellcheck() {
    let mut shellcheck = tools::Debian(&["shellcheck"]).command("shellcheck");
    shellcheck.args(["--external-sources", "build", "combine", "common.sh", "compile", "pack"]);
    let output = shellcheck.current_dir(repository("deploy/image")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
