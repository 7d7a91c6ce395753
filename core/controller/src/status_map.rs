//! The status ConfigMap: Cluster Autoscaler's status under one key, and the engine's memory under another.
//!
//! It stays on exit, and whatever else people put on it survives each write.

use std::time::Duration;

use plimsoll_engine::ApiErrorKind;
use plimsoll_model::{GeneralSettings, Kind, ObjectKey};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::api::{Api, Collection, Failure, ObjectRef};
use crate::logging::WarnOnce;

/// The key of the engine's memory record in the status ConfigMap.
pub const MEMORY_KEY: &str = "plimsoll-memory";
pub const STATUS_KEY: &str = "status";
pub const LAST_UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";
/// A YAML comment that tells Plimsoll's status from Cluster Autoscaler's.
pub const SIGNATURE: &str = "# Written by Plimsoll\n";

const RETRY: Duration = Duration::from_secs(2);

pub struct StatusMap {
    api: Api,
    pub key: ObjectKey,
    /// The lock is held during a write, so that the status and the memory do not conflict.
    warning: Mutex<WarnOnce>,
}

impl StatusMap {
    pub fn new(api: &Api, general: &GeneralSettings) -> Self {
        let key = general.status_map();
        Self { api: api.clone(), key, warning: Mutex::default() }
    }

    /// Tries until the server gives a definite answer, since acting without the record would forget back-offs.
    pub async fn read_memory(&self) -> Option<String> {
        loop {
            match self.api.find(&ObjectRef::of(Kind::ConfigMap, &self.key)).await {
                Ok(map) => return map?["data"][MEMORY_KEY].as_str().map(str::to_owned),
                Err(failure) if failure.is_refusal() => return None,
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    pub async fn save_memory(&self, record: &str) -> Result<(), Failure> {
        self.write(|map| map["data"][MEMORY_KEY] = json!(record)).await
    }

    /// Edits the ConfigMap, and creates it if it is missing.
    pub async fn write(&self, edit: impl Fn(&mut Value)) -> Result<(), Failure> {
        let warning = self.warning.lock().await;
        let target = ObjectRef::of(Kind::ConfigMap, &self.key);
        let updated = self.api.update(&target, |map| {
            edit(map);
            Ok(())
        });
        let written = match updated.await {
            Err(failure) if failure.kind() == ApiErrorKind::NotFound => {
                let mut map = json!({"metadata": {"name": self.key.name}});
                edit(&mut map);
                self.api.create(&Collection::of(Kind::ConfigMap, Some(&self.key.namespace)), &map).await
            }
            other => other,
        };
        warning.about(written.map(drop), |failure| {
            format!("Cannot write ConfigMap {}, so the status and back-offs are not stored: {failure}", self.key)
        })
    }
}
