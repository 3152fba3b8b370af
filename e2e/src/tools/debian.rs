//! Programs from Debian's packages. They are unpacked into the cache, which needs no root and starts no service.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{cache, install_once, on_path};
use crate::process::{run_blocking, scratch};

/// The names of packages that are unpacked together, with the dependencies that the system lacks.
#[derive(Clone, Copy)]
pub struct Debian(pub &'static [&'static str]);

impl Debian {
    /// Looks in the folder `ONDELETE_E2E_BIN`, then on PATH, and else in the packages.
    pub fn command(self, program: &str) -> Command {
        let given = env::var_os("ONDELETE_E2E_BIN").map(|folder| PathBuf::from(folder).join(program));
        if let Some(path) = given.filter(|path| path.is_file()).or_else(|| on_path(program).next()) {
            return Command::new(path);
        }
        let root = self.root();
        let path = program_folders(&root).into_iter().map(|folder| folder.join(program)).find(|path| path.is_file());
        let mut command = Command::new(path.unwrap_or_else(|| panic!("{program} is in none of {:?}", self.0)));
        self.provide_to(&mut command);
        command
    }

    /// Lets a script find `programs`. The packages are fetched only if one of them is not on PATH.
    pub fn script(self, script: &Path, programs: &[&str]) -> Command {
        let mut command = Command::new(script);
        if programs.iter().any(|program| on_path(program).next().is_none()) {
            self.provide_to(&mut command);
        }
        command
    }

    fn provide_to(self, command: &mut Command) {
        let root = self.root();
        let native = format!("lib/{}-linux-gnu", env::consts::ARCH);
        let libraries = [root.join("usr").join(&native), root.join(&native), root.join("usr/lib")];
        command.env("PATH", prepend(&program_folders(&root), "PATH"));
        command.env("LD_LIBRARY_PATH", prepend(&libraries, "LD_LIBRARY_PATH"));
        command.env("PYTHONPATH", prepend(&[root.join("usr/lib/python3/dist-packages")], "PYTHONPATH"));
    }

    /// The folder that stands for `/` in the packages' paths.
    pub fn root(self) -> PathBuf {
        let root = cache().join(format!("debian-{}", self.0.join("+")));
        install_once(&root, || self.unpack(&root)).unwrap_or_else(|error| {
            panic!("can't fetch {:?}: {error:#}\ninstall their programs and put them on PATH", self.0)
        });
        root
    }

    fn unpack(self, root: &Path) -> Result<()> {
        ensure!(on_path("apt-get").next().is_some(), "this system has no apt-get");
        let state = scratch("apt");
        for folder in ["lists/partial", "archives/partial"] {
            fs::create_dir_all(state.join(folder))?;
        }
        // Lists of its own, because the system's may be old or absent, and only root can renew them.
        let apt = |arguments: &[&str]| {
            let mut apt = Command::new("apt-get");
            apt.args(["--quiet", "--yes", "-oDebug::NoLocking=1", "-oAcquire::Retries=3"]);
            apt.arg(format!("-oDir::State::Lists={}/lists", state.display()));
            apt.arg(format!("-oDir::Cache={}", state.display()));
            run_blocking(apt.args(arguments))
        };
        // One source that fails need not be the one with the packages.
        let update = apt(&["update"]).map_or_else(|error| format!("{error:#}"), |_| "apt-get update passed".into());
        apt(&[&["install", "--download-only", "--reinstall", "--no-install-recommends"], self.0].concat())
            .context(update)?;
        fs::create_dir_all(root)?;
        for entry in fs::read_dir(state.join("archives"))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "deb") {
                run_blocking(Command::new("dpkg-deb").arg("--extract").arg(path).arg(root))?;
            }
        }
        Ok(fs::remove_dir_all(state)?)
    }
}

fn program_folders(root: &Path) -> [PathBuf; 4] {
    ["usr/bin", "usr/sbin", "bin", "sbin"].map(|folder| root.join(folder))
}

fn prepend(folders: &[PathBuf], variable: &str) -> OsString {
    let inherited = env::var_os(variable).filter(|value| !value.is_empty());
    let inherited = inherited.iter().flat_map(env::split_paths);
    env::join_paths(folders.iter().cloned().chain(inherited)).expect("folders without a colon")
}
