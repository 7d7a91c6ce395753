//! Installing, inspecting and leaving: the chart, the monitoring files and the operator's commands.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers fail their test by panicking")]

mod chart;
mod cleanup;
mod inspect;
mod monitoring;

use std::path::{Path, PathBuf};
use std::process::Command;

use plimsoll_tests::paths::*;
use plimsoll_tests::{ControlPlane, assert_says, plimsoll_command};
use serde_json::{Value, json};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Standard output if the command succeeds, else all that it printed.
fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.current_dir(root()).output().expect("a program that tests/run installs");
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

fn plimsoll(kubeconfig: &Path, line: &str) -> Result<String, String> {
    outcome(plimsoll_command().env("KUBECONFIG", kubeconfig).args(line.split_whitespace()))
}

fn containers(cpu: &str) -> Value {
    json!([{"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu, "memory": "256Mi"}}}])
}

fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers(cpu)}});
    json!({"metadata": {"name": name}, "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}})
}
