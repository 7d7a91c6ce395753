//! A cluster from `deploy/local`, which is removed on drop.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};

use jiff::Timestamp;
use plimsoll_tests::{Admin, plimsoll_command};
use tempfile::TempDir;

use crate::history::History;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

static IMAGES: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
    make_images(if crate::is_whole_walk() { "--whole".into() } else { plimsoll_command().get_program().to_owned() })
});

/// Returns the variables that `tests/make-images` prints. Two at once would both make the base images.
pub fn make_images(argument: OsString) -> BTreeMap<String, String> {
    static MAKING: Mutex<()> = Mutex::new(());
    let _alone = MAKING.lock().unwrap_or_else(PoisonError::into_inner);
    let printed = output(Command::new(format!("{ROOT}/tests/make-images")).arg(argument));
    printed.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect()
}

pub fn output(command: &mut Command) -> String {
    let output = tokio::task::block_in_place(|| command.output()).unwrap();
    let arguments: Vec<_> = command.get_args().collect();
    assert!(
        output.status.success(),
        "{:?} {arguments:?}: {}",
        command.get_program(),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim().into()
}

pub fn docker(arguments: &[&str]) -> String {
    output(Command::new("docker").args(arguments))
}

pub fn container_created(node: &str) -> Timestamp {
    docker(&["inspect", "--format={{.Created}}", node]).parse().unwrap()
}

pub struct Cluster {
    admin: Admin,
    pub history: History,
    site: Site,
}

/// It is made before the cluster, so that one that fails to start is removed too.
struct Site {
    name: String,
    state_home: TempDir,
}

impl Cluster {
    /// With Plimsoll installed. Each of `values` is for Helm's `--set`.
    pub async fn up(values: &[&str]) -> Self {
        let waits = ["extraArgs.scale-down-unneeded-time=15s", "extraArgs.scale-down-delay-after-add=15s"];
        Self::start("up", waits.iter().chain(values).map(|value| format!("--set={value}"))).await
    }

    pub async fn without_plimsoll() -> Self {
        Self::start("create-cluster", []).await
    }

    async fn start(script: &str, arguments: impl IntoIterator<Item = String>) -> Self {
        static STARTING: Mutex<()> = Mutex::new(());
        let suffix: String = std::iter::repeat_with(fastrand::lowercase).take(6).collect();
        let site = Site { name: format!("test-{suffix}"), state_home: TempDir::new().unwrap() };
        {
            // Clusters that start together starve each other, and those that are under test.
            let _alone = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
            output(site.script(script).args(arguments).envs(&*IMAGES));
        }
        let admin = Admin::new(site.state().join("kubeconfig")).await;
        Self { history: History::follow(&admin), admin, site }
    }

    pub fn name(&self) -> &str {
        &self.site.name
    }

    pub fn state(&self) -> PathBuf {
        self.site.state()
    }

    pub fn control_plane(&self) -> String {
        format!("{}-control-plane", self.name())
    }

    /// The names of a group's containers, which are also their Nodes'.
    pub fn containers(&self, group: &str) -> Vec<String> {
        let [cluster, group] = [("cluster", self.name()), ("node-group", group)]
            .map(|(key, value)| format!("--filter=label=plimsoll.dev/{key}={value}"));
        docker(&["ps", "--all", "--format={{.Names}}", &cluster, &group]).lines().map(String::from).collect()
    }

    pub fn helm(&self, arguments: &[&str]) -> String {
        output(
            Command::new("helm")
                .args(arguments)
                .args(["--namespace=kube-system", "--kubeconfig"])
                .arg(self.kubeconfig()),
        )
    }

    /// Runs a shell command in a pod.
    pub async fn exec(&self, pod: &str, command: &str) -> String {
        self.kubectl(&["exec", pod, "--", "sh", "-c", command]).await.trim().into()
    }
}

impl Site {
    fn state(&self) -> PathBuf {
        self.state_home.path().join("plimsoll").join(&self.name)
    }

    fn script(&self, name: &str) -> Command {
        let mut command = Command::new(Path::new(ROOT).join("deploy/local").join(name));
        command.arg(&self.name).env("XDG_STATE_HOME", self.state_home.path());
        command
    }

    fn print_state(&self) {
        let logs = "logs --namespace=kube-system --selector=app.kubernetes.io/name=plimsoll --tail=60";
        for arguments in ["get nodes,pods --all-namespaces --output=wide", logs] {
            let mut kubectl = Command::new("kubectl");
            kubectl.arg("--kubeconfig").arg(self.state().join("kubeconfig")).arg("--request-timeout=20s");
            let printed = kubectl.args(arguments.split(' ')).output().map(|output| output.stdout).unwrap_or_default();
            eprintln!("--- {}: kubectl {arguments} ---\n{}", self.name, String::from_utf8_lossy(&printed));
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_state();
            self.script("down").status().ok();
        } else {
            output(&mut self.script("down"));
            let label = format!("--filter=label=plimsoll.dev/cluster={}", self.name);
            for listing in ["ps --all", "network ls", "images --filter=dangling=false"] {
                assert_eq!(output(Command::new("docker").args(listing.split(' ')).args(["--quiet", &label])), "");
            }
        }
    }
}

impl Deref for Cluster {
    type Target = Admin;

    fn deref(&self) -> &Admin {
        &self.admin
    }
}
