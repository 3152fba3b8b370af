//! The tutorial's commands, as a reader would type them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use ondelete_e2e::process::{run, scratch};
use ondelete_e2e::*;

use super::pages::{self, Block};

/// A manifest names its file in a comment on its first line.
fn save(block: &Block, folder: &Path) {
    let name = block.text.lines().next().and_then(|line| line.strip_prefix("# "));
    let name = name.unwrap_or_else(|| panic!("{} names no file", block.location));
    fs::write(folder.join(name), &block.text).unwrap();
}

async fn type_in(t: &Scenario, block: &Block, folder: &Path) -> String {
    let mut shell = product::command("/bin/sh".as_ref(), &t.kubeconfig, &["-ec", &block.text]);
    let output = run(shell.env("PATH", folder).current_dir(folder)).await;
    assert_eq!(output.code, Some(0), "{}: {}", block.location, output.stderr);
    output.stdout
}

#[test]
fn the_tutorial_rolls_a_set_stops_a_bad_image_and_goes_back() {
    let page = pages::one(&repository(""), "docs/first-rollout.md");
    assert!(
        page.prose.contains("Give it a few seconds"),
        "{} must tell the reader to wait, as this test does",
        page.path
    );
    let folder = scratch("tutorial");
    symlink(tools::kubectl().path(), folder.join("kubectl")).unwrap();
    symlink(product::binary(), folder.join("ondelete")).unwrap();
    scenario(async |t| {
        t.operator().await;
        let mut printed = String::new();
        // The blocks before the first manifest start a cluster and an operator.
        for block in page.blocks.iter().skip_while(|block| block.language != "yaml") {
            match block.language.as_str() {
                "yaml" => save(block, &folder),
                "sh" => printed += &type_in(t, block, &folder).await,
                _ => continue,
            }
            if block.text.contains("nginx=nginx:missing") {
                t.wait_for_message("web", "Replacing", "ImagePullBackOff").await;
            }
        }
        assert!(printed.contains("1/3 updated, 2 available") && printed.contains("Superseded"), "{printed}");
        assert_eq!(t.removals().await, ["web-2", "web-1", "web-0", "web-2", "web-2"]);
    });
}
