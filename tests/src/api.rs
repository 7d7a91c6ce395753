//! Calls to a cluster as its administrator. Paths are the API's own, such as `/api/v1/nodes`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::paths::{NODES, PODS};
use crate::{plimsoll_command, wait_for};

#[derive(Clone)]
pub struct Admin {
    config: kube::Config,
    client: kube::Client,
    kubeconfig: PathBuf,
}

impl Admin {
    pub async fn new(kubeconfig: PathBuf) -> Self {
        let file = Kubeconfig::read_from(&kubeconfig).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
        config.default_retry = false;
        config.proxy_url = None;
        Self { client: config.clone().try_into().unwrap(), config, kubeconfig }
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn config(&self) -> kube::Config {
        self.config.clone()
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// A `PATCH` is a merge patch.
    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> kube::Result<Value> {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("content-type", media);
        self.client().request(request.body(body.map(Value::to_string).unwrap_or_default().into()).unwrap()).await
    }

    pub async fn try_get(&self, path: &str) -> Option<Value> {
        self.call(Method::GET, path, None).await.ok()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.must(Method::GET, path, None).await
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path).await["items"].take()).unwrap()
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Value {
        self.must(Method::POST, collection, Some(object)).await
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Value {
        self.must(Method::PATCH, path, Some(patch)).await
    }

    pub async fn delete(&self, path: &str) {
        self.must(Method::DELETE, path, None).await;
    }

    pub async fn version(&self) -> plimsoll_model::KubernetesVersion {
        self.get("/version").await["gitVersion"].as_str().unwrap().parse().unwrap()
    }

    pub async fn nodes(&self) -> Vec<Value> {
        self.list(NODES).await
    }

    /// Those of the namespace `default`.
    pub async fn pods(&self) -> Vec<Value> {
        self.list(PODS).await
    }

    /// The Events with this reason, in every namespace.
    pub async fn events(&self, reason: &str) -> Vec<Value> {
        self.list(&format!("/api/v1/events?fieldSelector=reason%3D{reason}")).await
    }

    /// Its standard output. It is slow to start, so poll with [`Self::get`] instead.
    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        self.kubectl_with_input(arguments, "").await
    }

    /// `kubectl apply` on YAML or JSON.
    pub async fn apply(&self, manifests: &str) {
        self.kubectl_with_input(&["apply", "--server-side", "--force-conflicts", "-f", "-"], manifests).await;
    }

    /// Installs what `plimsoll crds` prints.
    pub async fn install_crds(&self) {
        let crds = plimsoll_command().arg("crds").output().unwrap();
        assert!(crds.status.success(), "plimsoll crds: {}", String::from_utf8_lossy(&crds.stderr));
        self.apply(&String::from_utf8(crds.stdout).unwrap()).await;
        self.kubectl(&["wait", "--for=condition=Established", "--timeout=120s", "crd", "--all"]).await;
    }

    /// A CRD that takes any fields.
    pub async fn define(&self, kind: &str, group: &str, subresources: Value) {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": subresources});
        let crd = json!({
            "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, a test"}},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
        });
        self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd).await;
        wait_for("the CRD is served", async || self.try_get(&format!("/apis/{group}/v1/{plural}")).await).await;
    }

    /// The pods for which the scheduler has ever found no node.
    pub async fn ever_pending(&self) -> BTreeSet<String> {
        let events = self.events("FailedScheduling").await;
        events.iter().map(|event| event["involvedObject"]["name"].as_str().unwrap().to_owned()).collect()
    }

    async fn must(&self, method: Method, path: &str, body: Option<&Value>) -> Value {
        self.call(method.clone(), path, body).await.unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    async fn kubectl_with_input(&self, arguments: &[&str], input: &str) -> String {
        let mut command = Command::new("kubectl");
        command
            .arg("--kubeconfig")
            .arg(self.kubeconfig())
            .arg("--cache-dir")
            .arg(self.kubeconfig.with_file_name("kubectl"));
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().expect("kubectl, which tests/run installs");
        let mut stdin = child.stdin.take().unwrap();
        let feed = async move { stdin.write_all(input.as_bytes()).await };
        let output = tokio::join!(feed, child.wait_with_output()).1.unwrap();
        assert!(output.status.success(), "kubectl {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}
