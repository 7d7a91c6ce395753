//! The version of Kubernetes, where its scheduler's rules depend on it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::BadValue;

/// A minor version of Kubernetes 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KubernetesVersion(pub u32);

impl KubernetesVersion {
    /// Whether NodeResourcesBalancedAllocation scores how a pod changes a node's balance, and not the balance that
    /// results.
    pub fn scores_change_of_balance(self) -> bool {
        self.0 >= 36
    }

    /// Whether that plug-in scores a pod that requests nothing.
    pub fn scores_balance_without_requests(self) -> bool {
        self.0 < 33
    }

    /// Whether the scheduler also tries a namespace selector of the pod that it is placing on no labels at all. One that
    /// only excludes, with `NotIn` or `DoesNotExist`, then selects every namespace.
    pub fn widens_namespace_selectors(self) -> bool {
        self.0 == 34
    }
}

/// The newest that the models have been compared with.
impl Default for KubernetesVersion {
    fn default() -> Self {
        Self(34)
    }
}

impl FromStr for KubernetesVersion {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let minor = text.trim().trim_start_matches('v').strip_prefix("1.").and_then(|rest| rest.split('.').next());
        minor
            .and_then(|minor| minor.parse().ok())
            .map(Self)
            .ok_or_else(|| BadValue::new(text, "a version such as 1.34"))
    }
}
