//! The cache of installed programs.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ring::digest::{SHA256, digest};

use crate::process::run_blocking;

pub fn cache() -> PathBuf {
    let given = std::env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    given.unwrap_or_else(|| std::env::home_dir().expect("a home folder").join(".cache")).join("ondelete-e2e")
}

/// Has `install` create `folder`, unless some process has finished doing so. An interrupted install starts afresh.
pub fn install_once(folder: &Path, install: impl FnOnce() -> Result<()>) -> Result<()> {
    let done = folder.join(".installed");
    if done.exists() {
        return Ok(());
    }
    let parent = folder.parent().context("the folder has no parent")?;
    fs::create_dir_all(parent)?;
    let lock = File::create(folder.with_added_extension("lock"))?;
    lock.lock()?;
    if !done.exists() {
        eprintln!("installing {}", folder.display());
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        install()?;
        fs::write(done, "")?;
    }
    Ok(())
}

/// A download with a published SHA-256 sum.
pub struct Release {
    pub url: String,
    /// A bare sum, or lines as `sha256sum` prints them.
    pub sums: String,
    /// The program's path in a tar archive. None if the download is the program.
    pub member: Option<String>,
}

impl Release {
    /// Gives the path of the program.
    pub fn install(&self, folder: &Path) -> Result<PathBuf> {
        let name = self.url.rsplit('/').next().unwrap_or_default();
        let program = folder.join(self.member.as_deref().unwrap_or(name));
        install_once(folder, || {
            fs::create_dir_all(folder)?;
            let download = folder.join(name);
            let sums = run_blocking(&curl(&self.sums))?;
            let published = sum_of(name, &sums).with_context(|| format!("{} has no sum for {name}", self.sums))?;
            run_blocking(curl(&self.url).arg("--output").arg(&download))?;
            let found = hex(digest(&SHA256, &fs::read(&download)?).as_ref());
            ensure!(found == published, "{} has the checksum {found}, but {published} is published", self.url);
            if self.member.is_some() {
                run_blocking(Command::new("tar").args(["--no-same-owner", "-xf", name]).current_dir(folder))?;
                fs::remove_file(download)?;
            }
            Ok(fs::set_permissions(&program, fs::Permissions::from_mode(0o755))?)
        })?;
        Ok(program)
    }
}

fn curl(url: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--silent", "--show-error", "--location", "--retry", "3", "--noproxy", "127.0.0.1", url]);
    curl
}

fn sum_of<'a>(name: &str, sums: &'a str) -> Option<&'a str> {
    sums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next()?;
        words.next().is_none_or(|file| file.trim_start_matches(['*', '.', '/']) == name).then_some(sum)
    })
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
