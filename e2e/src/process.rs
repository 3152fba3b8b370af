//! Child processes and temporary folders that never outlive this process, however it ends.

use std::fs::{self, File};
use std::io::{PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use anyhow::{Context, ensure};
pub use nix::sys::signal::Signal;
use nix::sys::signal::killpg;
use nix::unistd::Pid;

use crate::wait::eventually;

/// Keeps a list of process groups. Its input ends when this process does, even by SIGKILL.
const REAPER: &str = r#"
trap '' HUP INT TERM
groups=' '
while read -r verb group; do
  case "$verb$groups" in
    add*) groups="$groups$group " ;;
    drop*" $group "*) groups="${groups%% $group *} ${groups#* $group }" ;;
  esac
done
for group in $groups; do kill -s KILL -- "-$group"; done
for attempt in 1 2 3; do rm -rf "$0" && break; sleep 1; done
"#;

/// A child enlists by itself while it holds the reaper's pipe open, so there is no moment at which it could be missed.
const ENLIST: &str = r#"echo add $$ >&0; exec "$@" <"$0""#;

struct Reaper {
    pipe: PipeWriter,
    root: PathBuf,
    _shell: Child,
}

static THE_REAPER: LazyLock<Reaper> = LazyLock::new(|| {
    // Every child needs the reaper, so this comes before the first.
    crate::signals::stop_passing_on_ignored();
    let root = tempfile::Builder::new().prefix("ondelete-e2e-").tempdir().expect("a temporary folder").keep();
    let (input, pipe) = std::io::pipe().expect("a pipe");
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", REAPER]).arg(&root).stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    Reaper { pipe, root, _shell: shell.spawn().expect("/bin/sh starts") }
});

/// A new folder, which goes when this process does.
pub fn scratch(name: &str) -> PathBuf {
    tempfile::Builder::new().prefix(&format!("{name}-")).tempdir_in(&THE_REAPER.root).expect("a scratch folder").keep()
}

/// A child in a process group of its own. Dropping it kills the group.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    group: Pid,
    ended: Mutex<bool>,
    folder: PathBuf,
}

impl Process {
    /// Takes the program, arguments, variables and folder of `command`. Output goes to files.
    pub fn spawn(command: &Command) -> Self {
        Self::spawn_with_input(command, b"")
    }

    pub fn spawn_with_input(command: &Command, input: &[u8]) -> Self {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let folder = scratch(&name);
        fs::write(folder.join("stdin"), input).expect("the input is written");
        let log = |name| File::create(folder.join(name)).expect("a log file");
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", ENLIST]).arg(folder.join("stdin")).arg(command.get_program()).args(command.get_args());
        for (key, value) in command.get_envs() {
            match value {
                Some(value) => shell.env(key, value),
                None => shell.env_remove(key),
            };
        }
        if let Some(folder) = command.get_current_dir() {
            shell.current_dir(folder);
        }
        shell.stdin(THE_REAPER.pipe.try_clone().expect("the reaper's pipe"));
        let child = shell.stdout(log("stdout")).stderr(log("stderr")).process_group(0).spawn().expect("/bin/sh starts");
        Self { name, group: Pid::from_raw(child.id() as i32), child: Mutex::new(child), ended: false.into(), folder }
    }

    pub fn id(&self) -> i32 {
        self.group.as_raw()
    }

    pub fn signal(&self, signal: Signal) {
        assert!(self.is_running(), "{} has ended:\n{}", self.name, self.stderr());
        killpg(self.group, signal).expect("the signal is sent");
    }

    /// Kills the whole group, once: afterwards its id may be another's.
    pub fn kill(&self) {
        let mut ended = self.ended.lock().unwrap();
        if !std::mem::replace(&mut *ended, true) {
            let _ = killpg(self.group, Signal::SIGKILL);
            let mut child = self.child.lock().unwrap();
            let _ = child.kill();
            let _ = child.wait();
            let _ = (&THE_REAPER.pipe).write_all(format!("drop {}\n", self.group).as_bytes());
        }
    }

    pub fn is_running(&self) -> bool {
        self.output().is_none()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    /// Waits for the process to end by itself.
    pub async fn finish(&self) -> Output {
        eventually(&format!("{} to end", self.name), async || self.output()).await
    }

    /// None while it runs.
    pub fn output(&self) -> Option<Output> {
        let status = self.child.lock().unwrap().try_wait().expect("the child's state")?;
        self.kill();
        Some(Output { code: status.code(), stdout: self.stdout(), stderr: self.stderr() })
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(name)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = fs::remove_dir_all(&self.folder);
    }
}

#[derive(Clone, Debug)]
pub struct Output {
    /// None after death by a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.code == Some(0), "exit code {:?}\n{}{}", self.code, self.stdout, self.stderr);
        self.stdout
    }
}

pub async fn run(command: &Command) -> Output {
    Process::spawn(command).finish().await
}

/// Runs a command with no time limit, as for a build or a download, and gives its standard output.
pub fn run_blocking(command: &Command) -> anyhow::Result<String> {
    let process = Process::spawn(command);
    process.child.lock().unwrap().wait()?;
    let output = process.output().context("the process has not ended")?;
    ensure!(output.code == Some(0), "{} failed with {:?}:\n{}", process.name, output.code, output.stderr);
    Ok(output.stdout)
}
