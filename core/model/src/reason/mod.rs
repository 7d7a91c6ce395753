//! Why a pod waits, and why a node stays or goes. Events, logs, metrics and the CLI all render these.
//!
//! Each has a `code`, which is stable and safe as a metric label, a message (its `Display`), and a
//! `remedy`: the smallest change that would help.
//!
//! A code is its variant's name unless `strum` gives another. An empty one marks a variant that takes the code of the
//! reason inside it.

mod drift;
mod keep;
mod mismatch;
mod overspend;
mod setting;
mod wait;

pub use drift::*;
pub use keep::*;
pub use mismatch::*;
pub use overspend::*;
pub use setting::*;
pub use wait::*;

use serde::{Deserialize, Serialize};
use strum::VariantNames;

/// Lists every code that says why a pod waits or a node stays.
pub fn reason_codes() -> impl Iterator<Item = &'static str> {
    let names = [WaitReason::VARIANTS, Refusal::VARIANTS, Mismatch::VARIANTS, KeepReason::VARIANTS, Blocker::VARIANTS];
    names.into_iter().flatten().copied().filter(|code| !code.is_empty())
}

/// Writes a count with its noun: `1 pod`, `2 pods`.
pub fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Something wrong with an object that did not stop the rest from being planned.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Warning {
    /// The object, such as `NodeGroup/general-a` or `Pod/default/web-0`.
    pub object: String,
    pub message: String,
}

impl Warning {
    pub fn new(kind: crate::Kind, key: impl std::fmt::Display, message: impl Into<String>) -> Self {
        Self { object: format!("{kind}/{key}"), message: message.into() }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum RemoveReason {
    #[error("it is empty")]
    Empty,
    #[error("its pods fit on other nodes")]
    Underutilized,
    #[error("it is not ready")]
    Unready,
    #[error("cheaper nodes replace it")]
    Replaced,
    #[error("it is older than max-node-age")]
    Expired,
    #[error("it has drifted: {0}")]
    Drifted(Drift),
    #[error("the cloud expects to lose its machine")]
    AtRisk,
}

impl RemoveReason {
    /// Returns the code in lower case, as Cluster Autoscaler's metrics have it.
    pub fn code(self) -> &'static str {
        self.into()
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[strum(serialize_all = "camelCase")]
pub enum AddReason {
    #[error("pods need it")]
    Pods,
    #[error("a gang needs it, with the others")]
    Gang,
    #[error("a CapacityBuffer is short")]
    Buffer,
    #[error("the group's headroom is short")]
    Headroom,
    #[error("the group is below its minimum size")]
    MinSize,
    #[error("it replaces other nodes")]
    Replacement,
}

impl AddReason {
    pub fn code(self) -> &'static str {
        self.into()
    }
}
