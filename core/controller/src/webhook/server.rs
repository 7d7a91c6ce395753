//! Serves the webhook. It admits every pod whatever goes wrong.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use plimsoll_engine::Sizers;
use plimsoll_model::{Kind, Name, Object, Pod};
use plimsoll_objects::translate;
use serde_json::{Value, json};

use super::certificate::Identity;
use super::patch::PodPatch;
use super::pinning::Pinning;
use super::{PROBE, Webhook, owners};
use crate::Error;
use crate::api::Api;
use crate::listen::listen;
use crate::logging::WarnOnce;

const LARGEST_REVIEW: usize = 4 << 20;
const FIRST_POLL: Duration = Duration::from_secs(1);
const ROTATION_POLL: Duration = Duration::from_secs(30);

/// Returns only if it cannot go on.
pub async fn serve(webhook: Arc<Webhook>, api: Api, address: String, namespace: Name) -> Error {
    let listener = match listen(&address).await.map(|own| own.into_std()) {
        Ok(Ok(listener)) => listener,
        Ok(Err(cause)) | Err(Error::Listen { cause, .. }) => {
            return Error::System(std::io::Error::other(format!("cannot listen on --webhook-address: {cause}")));
        }
        Err(error) => return error,
    };
    let warning = WarnOnce::default();
    let load = async || {
        let stored = Identity::read(&api, &namespace).await.ok()?;
        // With no Secret, no pod is sent here. To wait for one would stall the rollout that turns the webhook on.
        if stored.is_none() {
            webhook.lacks_certificate.store(false, Ordering::Relaxed);
        }
        let Identity { certificate, key, .. } = stored?.0;
        let loaded = RustlsConfig::from_pem(certificate.into(), key.into()).await;
        warning.about(loaded, |error| format!("The webhook's certificate is unusable: {error}")).ok()
    };
    let tls = loop {
        match load().await {
            Some(tls) => break tls,
            None => tokio::time::sleep(FIRST_POLL).await,
        }
    };
    webhook.lacks_certificate.store(false, Ordering::Relaxed);
    let follow_rotations = async {
        loop {
            tokio::time::sleep(ROTATION_POLL).await;
            load().await.inspect(|new| tls.reload_from_config(new.get_inner()));
        }
    };
    let (sizers, pinning) = (webhook.sizers.subscribe(), Arc::new(Pinning::new(api.clone())));
    let admit = move |body: Bytes| {
        let (sizers, pinning) = (sizers.borrow().clone().unwrap_or_default(), pinning.clone());
        async move { Json(review(&sizers, &pinning, &body).await) }
    };
    let routes = Router::new().fallback(post(admit)).layer(DefaultBodyLimit::max(LARGEST_REVIEW));
    let served = async { axum_server::from_tcp_rustls(listener, tls.clone())?.serve(routes.into_make_service()).await };
    tokio::select! {
        ended = served => ended.err().map_or(Error::Crashed, Error::System),
        never = follow_rotations => never,
    }
}

async fn review(sizers: &Sizers, pinning: &Pinning, body: &[u8]) -> Value {
    let review: Value = serde_json::from_slice(body).unwrap_or_default();
    let mut response = json!({"uid": review["request"]["uid"], "allowed": true});
    let patch = match review["request"]["kind"]["kind"].as_str() {
        Some("ConfigMap") => Some(json!([{"op": "add", "path": "/metadata/annotations", "value": {PROBE: "reached"}}])),
        _ => mutate(sizers, pinning, &review["request"]).await,
    };
    if let Some(patch) = patch {
        response["patchType"] = json!("JSONPatch");
        response["patch"] = json!(BASE64_STANDARD.encode(patch.to_string()));
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

/// Returns the JSON patch for a new pod, if it is to change.
async fn mutate(sizers: &Sizers, pinning: &Pinning, request: &Value) -> Option<Value> {
    let raw = &request["object"];
    let Object::Pod(mut pod) = translate(Kind::Pod, &raw.to_string()).object else { return None };
    // A mirror pod only describes a static one, whose spec is not the API server's to set.
    if pod.policy.role == plimsoll_model::Role::Mirror {
        return None;
    }
    pod.key.namespace = request["namespace"].as_str()?.into();
    let mut patch = PodPatch::of(raw);
    let above = if sizers.needs_job_of(&pod) { owners::of_job(&pinning.api, &pod).await } else { None };
    match above {
        Some(owner) => patch.size(&Pod { owner: Some(owner), ..pod.clone() }, sizers),
        None => patch.size(&pod, sizers),
    }
    if pinning.pins(&pod, request["dryRun"] == true).await {
        patch.pin(&pod);
    }
    patch.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its API server hangs up on every request.
    async fn pinning() -> Pinning {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move { while listener.accept().await.is_ok() {} });
        Pinning::new(Api::new(kube::Config::new(url.parse().unwrap())).unwrap())
    }

    #[tokio::test]
    async fn whatever_is_sent_is_admitted() {
        let pod = br#"{"request": {"uid": "1", "namespace": "a", "object": {"spec": {"containers": 7}}}}"#;
        for body in [&b""[..], b"[]", b"\xff", br#"{"request": 5}"#, pod] {
            let response = &review(&Sizers::default(), &pinning().await, body).await["response"];
            assert_eq!((&response["allowed"], response.get("patch")), (&json!(true), None));
        }
    }

    #[tokio::test]
    async fn a_pod_whose_siblings_cannot_be_read_is_pinned() {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
        let metadata = json!({"annotations": {"plimsoll.dev/min-on-demand": "1"}, "ownerReferences": [owner]});
        let request = json!({"namespace": "a", "object": {"metadata": metadata, "spec": {"containers": []}}});
        let patch = mutate(&Sizers::default(), &pinning().await, &request).await.unwrap();
        assert!(patch.to_string().contains("nodeAffinity"), "{patch}");
    }
}
