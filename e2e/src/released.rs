//! The last release, taken from the checkout's git history: its binary and its CRD. Tests of an upgrade start there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::objects::Object;
use crate::process::{run_blocking, scratch};
use crate::{product, repository, tools};

/// The commit that users run.
pub const COMMIT: &str = "ef72d60420d4b44fc10f67f38b39820795cb3a40";

/// The version in that commit's manifest.
const VERSION: &str = "0.1.0";

/// The name of the released binary, which must differ from today's.
const PROGRAM: &str = "ondelete-released";

/// The released binary. The first call may build it, with no time limit, so make that call before the scenario starts.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<Result<PathBuf>> = LazyLock::new(|| try_binary(&repository("")));
    BINARY.as_ref().unwrap_or_else(|error| panic!("no released binary: {error:#}"))
}

/// The released CRD, as YAML.
pub fn crd() -> String {
    try_crd(&repository("")).unwrap_or_else(|error| panic!("no released CRD: {error:#}"))
}

/// Builds the release from the history of `checkout`, unless the cache of tools has it.
pub fn try_binary(checkout: &Path) -> Result<PathBuf> {
    // This comes before the cache, or a checkout would pass on one machine and fail on the next.
    require_history(checkout)?;
    // Other tests wait for today's binary while their deadlines run, so its build must not queue behind this one.
    product::binary();
    let folder = tools::cache().join(format!("ondelete-{COMMIT}"));
    let program = folder.join("ondelete");
    tools::install_once(&folder, || {
        let source = export(checkout)?;
        set_apart(&source)?;
        let built = build(checkout, &source)?;
        fs::create_dir_all(&folder)?;
        product::copy_program(&built, &program)
    })?;
    Ok(program)
}

/// Reads the released CRD from the history of `checkout`.
pub fn try_crd(checkout: &Path) -> Result<String> {
    require_history(checkout)?;
    run_blocking(git(checkout).args(["cat-file", "blob", &format!("{COMMIT}:crds/rolloutpolicies.yaml")]))
}

/// Naming the git folder keeps git from finding some other repository above the checkout.
fn git(checkout: &Path) -> Command {
    let mut git = Command::new("git");
    git.arg("--git-dir").arg(checkout.join(".git"));
    git
}

fn require_history(checkout: &Path) -> Result<()> {
    run_blocking(git(checkout).args(["cat-file", "-e", &format!("{COMMIT}^{{commit}}")])).with_context(|| {
        format!(
            "the upgrade tests need git history, and {} does not have the released commit {COMMIT}. \
             Use a full clone, or run `git fetch --unshallow` in a shallow one",
            checkout.display()
        )
    })?;
    Ok(())
}

/// Writes the released files to a new folder, and leaves the checkout and its git folder alone.
fn export(checkout: &Path) -> Result<PathBuf> {
    let source = scratch("released");
    let archive = source.join("source.tar");
    run_blocking(git(checkout).args(["archive", COMMIT, "--output"]).arg(&archive))?;
    run_blocking(Command::new("tar").args(["--no-same-owner", "-xf"]).arg(&archive).current_dir(&source))?;
    Ok(source)
}

/// Lets the release share a target folder with today's code. Cargo names a library's files after its package's name
/// and version, and a binary after itself, so without a new version and a new name it would overwrite today's.
fn set_apart(source: &Path) -> Result<()> {
    let plain = format!("name = \"ondelete\"\nversion = \"{VERSION}\"");
    let marked = format!("name = \"ondelete\"\nversion = \"{VERSION}+released\"");
    for file in ["Cargo.toml", "Cargo.lock"] {
        let text = fs::read_to_string(source.join(file))?;
        ensure!(text.contains(&plain), "the released {file} does not have ondelete {VERSION}");
        fs::write(source.join(file), text.replacen(&plain, &marked, 1))?;
    }
    fs::create_dir_all(source.join("src/bin"))?;
    fs::rename(source.join("src/main.rs"), source.join(format!("src/bin/{PROGRAM}.rs")))?;
    Ok(())
}

/// Builds in the checkout's target folder, where the dependencies that have not changed since are compiled already.
fn build(checkout: &Path, source: &Path) -> Result<PathBuf> {
    let mut describe = Command::new(product::cargo());
    describe.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(checkout);
    let metadata: Value = serde_json::from_str(&run_blocking(&describe)?)?;

    // The tests that run meanwhile have deadlines, so they get the processor first.
    let mut build = Command::new("nice");
    build.arg(product::cargo());
    build.args(["build", "--locked", "--bin", PROGRAM, "--target-dir", metadata.text("/target_directory")]);
    build.arg("--manifest-path").arg(source.join("Cargo.toml"));
    // It is built once, so incremental state would only cost time and space.
    build.env("CARGO_INCREMENTAL", "0");
    product::run_build(build.current_dir(checkout))
}
