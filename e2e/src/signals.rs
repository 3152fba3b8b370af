//! Keeps child processes from inheriting ignored signals.
//!
//! A shell without job control starts a background command with SIGINT and SIGQUIT ignored. Every descendant inherits
//! that, and no shell among them can undo it. A handler is not inherited: `exec` puts the default action in its place.

use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};

/// Where this process ignores SIGINT or SIGQUIT, it now catches the signal and does nothing. That is the same to this
/// process, and its children get the default action. Any other signal stays as it is, so Ctrl-C still ends the tests.
pub(crate) fn stop_passing_on_ignored() {
    // The caller may be in a runtime, and there another can't be dropped.
    let install = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().expect("a runtime");
        let _context = runtime.enter();
        for ignored in [Signal::SIGINT, Signal::SIGQUIT].into_iter().filter(|signal| is_ignored(*signal)) {
            // Tokio keeps the handler for the life of the process, also without a listener.
            drop(signal(SignalKind::from_raw(ignored as i32)).expect("a signal handler"));
        }
    };
    std::thread::spawn(install).join().expect("the handlers are installed");
}

/// Linux lists the ignored signals as a mask whose lowest bit is signal 1.
fn is_ignored(signal: Signal) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let Some(mask) = status.lines().find_map(|line| line.strip_prefix("SigIgn:")) else { return false };
    u128::from_str_radix(mask.trim(), 16).is_ok_and(|mask| mask & (1 << (signal as i32 - 1)) != 0)
}
