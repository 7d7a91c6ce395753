//! Child processes with captured output, and ports for them.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::{wait_for, wait_until};

/// A loopback port that is free now. It lies below the range that outgoing connections take theirs from.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    std::iter::repeat_with(|| fastrand::u16(10_000..21_000))
        .find(|port| GIVEN.lock().unwrap().insert(*port) && TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// Fails unless the output has each of `parts` in it.
#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected each of {parts:?} in:\n{text}");
}

/// A child that is killed on drop. If the test is failing then, the end of its output is printed.
pub struct Process {
    name: String,
    child: Child,
    log: NamedTempFile,
    lines_on_failure: usize,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().to_string_lossy().into_owned();
        let log = NamedTempFile::new().unwrap();
        let sink = || log.as_file().try_clone().unwrap();
        let started = command.stdin(Stdio::null()).stdout(sink()).stderr(sink()).spawn();
        let child = started.unwrap_or_else(|error| panic!("cannot start {name}: {error}; tests/run installs it"));
        Self { name, child, log, lines_on_failure: 80 }
    }

    pub(crate) fn terse(mut self) -> Self {
        self.lines_on_failure = 3;
        self
    }

    /// Standard output and standard error so far.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub async fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{} logs {text:?}", self.name), async || self.logs().contains(text)).await;
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub async fn exited(&mut self) -> ExitStatus {
        wait_for(&format!("{} exits", self.name), async || self.child.try_wait().unwrap()).await
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} has already exited", self.name);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// SIGTERM.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exited().await
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let logs = self.logs();
            let lines: Vec<_> = logs.lines().collect();
            let last = &lines[lines.len().saturating_sub(self.lines_on_failure)..];
            eprintln!("--- last lines from {} ---\n{}", self.name, last.join("\n"));
        }
    }
}
