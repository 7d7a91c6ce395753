//! etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback. There is no kubelet.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Admin, Process, free_port, wait_until};

/// How many control planes run at once.
static PLACES: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(std::env::var("PLIMSOLL_CONTROL_PLANES").map_or(2, |count| count.parse().expect("a count")))
});

#[derive(Clone, Debug)]
pub struct PlaneOptions {
    /// kube-controller-manager's `--controllers`. If there are none, it is not started.
    pub controllers: Vec<&'static str>,
    pub controller_flags: Vec<String>,
    pub scheduler: bool,
    /// They come last, so they override the harness's own.
    pub api_server_flags: Vec<String>,
}

/// Without the node lifecycle controller, a Node stays as it was written.
impl Default for PlaneOptions {
    fn default() -> Self {
        Self {
            controllers: vec![
                "deployment-controller",
                "replicaset-controller",
                "daemonset-controller",
                "disruption-controller",
                "pod-garbage-collector-controller",
            ],
            controller_flags: Vec::new(),
            scheduler: true,
            api_server_flags: Vec::new(),
        }
    }
}

pub struct ControlPlane {
    // Fields drop in this order: clients before their servers, and files last.
    components: Vec<Process>,
    api_server: Process,
    _etcd: Process,
    api_server_command: Command,
    admin: Admin,
    url: String,
    dir: TempDir,
    _place: SemaphorePermit<'static>,
}

impl ControlPlane {
    pub async fn start() -> Self {
        Self::start_with(PlaneOptions::default()).await
    }

    /// With no scheduler and no controllers, objects stay as a test writes them.
    pub async fn api_server_alone() -> Self {
        Self::start_with(PlaneOptions { controllers: Vec::new(), scheduler: false, ..PlaneOptions::default() }).await
    }

    pub async fn start_with(options: PlaneOptions) -> Self {
        let place = PLACES.acquire().await.unwrap();
        let dir = TempDir::new().unwrap();
        let token = write_credentials(dir.path());
        let (etcd, etcd_url) = start_etcd(dir.path());
        let port = free_port();
        let url = format!("https://127.0.0.1:{port}");
        let mut api_server_command = api_server_command(dir.path(), &etcd_url, port);
        let api_server = Process::spawn(api_server_command.args(&options.api_server_flags)).terse();
        let kubeconfig = write_kubeconfig(dir.path(), &url, "admin", &token);
        let mut plane = Self {
            components: Vec::new(),
            api_server,
            _etcd: etcd,
            api_server_command,
            admin: Admin::new(kubeconfig).await,
            url,
            dir,
            _place: place,
        };
        plane.wait_until_ready().await;
        if options.scheduler {
            let scheduler = plane.spawn_scheduler(json!({}), &[]).terse();
            plane.components.push(scheduler);
        }
        if !options.controllers.is_empty() {
            plane.start_controllers(&options);
        }
        plane
    }

    /// A scratch directory that lasts as long as the control plane.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// A kubeconfig for this service account, which is created if it does not exist. Grant its rights yourself.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> PathBuf {
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        if self.try_get(&format!("{accounts}/{name}")).await.is_none() {
            self.create(&accounts, &json!({"metadata": {"name": name}})).await;
        }
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        let reply = self.create(&format!("{accounts}/{name}/token"), &request).await;
        let token = reply["status"]["token"].as_str().unwrap();
        write_kubeconfig(self.dir(), &self.url, &format!("{namespace}.{name}"), token)
    }

    /// The kubeconfig of a new service account with these cluster-wide rules.
    pub async fn account_with(&self, name: &str, rules: Value) -> PathBuf {
        const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
        self.create(&format!("{RBAC}/clusterroles"), &json!({"metadata": {"name": name}, "rules": rules})).await;
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": name}],
        });
        self.create(&format!("{RBAC}/clusterrolebindings"), &binding).await;
        self.service_account_kubeconfig("default", name).await
    }

    /// For signals. After `kill`, [`Self::restart_api_server`] brings it back.
    pub fn api_server(&mut self) -> &mut Process {
        &mut self.api_server
    }

    /// Kills the API server, starts it on the same port and data, and waits until it is ready.
    pub async fn restart_api_server(&mut self) {
        self.api_server.kill();
        self.api_server = Process::spawn(&mut self.api_server_command).terse();
        self.wait_until_ready().await;
    }

    async fn wait_until_ready(&mut self) {
        wait_until("the API server is ready", async || {
            assert!(self.api_server.is_running(), "the API server exited");
            let probe = http::Request::get("/readyz").body(Vec::new()).unwrap();
            self.client().request_text(probe).await.is_ok()
                && self.try_get("/api/v1/namespaces/default").await.is_some()
        })
        .await;
    }

    /// Starts a kube-scheduler. `config` has fields of a KubeSchedulerConfiguration, such as `extenders`.
    pub fn spawn_scheduler(&self, mut config: Value, flags: &[&str]) -> Process {
        config["apiVersion"] = json!("kubescheduler.config.k8s.io/v1");
        config["kind"] = json!("KubeSchedulerConfiguration");
        config["leaderElection"] = json!({"leaderElect": false});
        config["clientConnection"] = json!({"kubeconfig": self.kubeconfig(), "qps": 1000, "burst": 2000});
        let file = self.dir().join("scheduler.json");
        std::fs::write(&file, config.to_string()).unwrap();
        Process::spawn(Command::new("kube-scheduler").arg("--secure-port=0").arg("--config").arg(file).args(flags))
    }

    fn start_controllers(&mut self, options: &PlaneOptions) {
        let mut command = Command::new("kube-controller-manager");
        command
            .args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000"])
            .arg(format!("--controllers={}", options.controllers.join(",")))
            .arg("--kubeconfig")
            .arg(self.kubeconfig())
            .args(&options.controller_flags);
        self.components.push(Process::spawn(&mut command).terse());
    }
}

impl Deref for ControlPlane {
    type Target = Admin;

    fn deref(&self) -> &Admin {
        &self.admin
    }
}

/// Returns the administrator's token.
fn write_credentials(dir: &Path) -> String {
    let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let signing = rcgen::KeyPair::generate().unwrap();
    let token: String = std::iter::repeat_with(fastrand::alphanumeric).take(32).collect();
    for (file, text) in [
        ("serving.crt", serving.cert.pem()),
        ("serving.key", serving.signing_key.serialize_pem()),
        ("accounts.key", signing.serialize_pem()),
        ("accounts.pub", signing.public_key_pem()),
        ("tokens.csv", format!("{token},admin,admin,system:masters\n")),
    ] {
        std::fs::write(dir.join(file), text).unwrap();
    }
    token
}

fn write_kubeconfig(dir: &Path, url: &str, user: &str, token: &str) -> PathBuf {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": dir.join("serving.crt")}}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        "current-context": "test",
    });
    let file = dir.join(format!("{user}.kubeconfig"));
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

fn start_etcd(dir: &Path) -> (Process, String) {
    let [clients, peers] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
    let mut command = Command::new("etcd");
    command.current_dir(dir).args(["--data-dir=etcd", "--unsafe-no-fsync", "--log-level=error"]).args([
        format!("--listen-client-urls={clients}"),
        format!("--advertise-client-urls={clients}"),
        format!("--listen-peer-urls={peers}"),
        format!("--initial-advertise-peer-urls={peers}"),
        format!("--initial-cluster=default={peers}"),
    ]);
    (Process::spawn(&mut command).terse(), clients)
}

fn api_server_command(dir: &Path, etcd_url: &str, port: u16) -> Command {
    let mut command = Command::new("kube-apiserver");
    command.current_dir(dir).arg(format!("--etcd-servers={etcd_url}")).arg(format!("--secure-port={port}")).args([
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=serving.crt",
        "--tls-private-key-file=serving.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=accounts.pub",
        "--service-account-signing-key-file=accounts.key",
        // Both wait for controllers that most tests do without.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    ]);
    command
}
