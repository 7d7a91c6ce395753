//! What the flags add up to.

use std::path::PathBuf;

use k8s_openapi::api::coordination::v1::Lease;
use plimsoll_controller::{Collection, Election, ObjectRef, Owner};
use plimsoll_model::{ObjectKey, Settings};
use plimsoll_provider::CloudOptions;

use crate::clouds::Cloud;
use crate::output::logs::Logs;

#[derive(Default)]
pub struct Options {
    pub settings: Settings,
    pub connection: Connection,
    pub cloud: Option<Cloud>,
    pub cloud_options: CloudOptions,
    pub fake_allows_cloud_nodes: bool,
    #[cfg_attr(not(feature = "clusterapi"), allow(dead_code, reason = "every build takes every flag"))]
    pub is_cloud_config_authoritative: bool,
    /// Its settings and election are filled in from the fields beside it.
    pub controller: plimsoll_controller::Options,
    pub election: Election,
    pub skips_election: bool,
    pub logs: Logs,
    /// There is one warning for each flag that was given and has no effect.
    pub warnings: Vec<String>,
}

impl Options {
    pub fn owner(&self) -> Owner {
        Owner::new(&self.settings.general, (!self.skips_election).then_some(&self.election))
    }

    pub fn lease(&self) -> (ObjectKey, ObjectRef) {
        let (namespace, name) = (self.election.namespace.as_deref(), self.election.name.as_str());
        let namespace = namespace.unwrap_or(&self.settings.general.namespace);
        (ObjectKey::new(namespace, name), Collection::typed::<Lease>(Some(namespace)).object(name))
    }

    /// Values that cannot have been meant, each with its fix. Cluster Autoscaler starts with them, so Plimsoll does too.
    pub fn suspect_values(&self) -> Vec<(String, String)> {
        let (groups, unready) = (&self.settings.groups, self.settings.health.max_unready_percent);
        let thresholds = [
            ("--scale-down-utilization-threshold", groups.utilization_threshold),
            ("--scale-down-gpu-utilization-threshold", groups.gpu_utilization_threshold),
        ];
        let mut suspect_values = Vec::new();
        for (flag, value) in thresholds.into_iter().filter(|(_, value)| *value > 1.0) {
            let fact = format!("{flag}={value} is above 1, so even a full node counts as underused");
            suspect_values.push((fact, "give a fraction, such as 0.5 for 50%".into()));
        }
        if unready > 0.0 && unready < 1.0 {
            let fact = format!(
                "--max-total-unready-percentage={unready} is below 1%, so a few unready nodes stop all removals"
            );
            suspect_values.push((fact, "give a percentage, such as 45".into()));
        }
        suspect_values
    }

    /// Returns a warning for each flag that names a cloud's groups, for a command that asks no such cloud.
    pub fn unread_group_flags(&self, why: &str) -> Vec<String> {
        let CloudOptions { nodes, discovery, .. } = &self.cloud_options;
        let flags = [("--nodes", nodes.is_empty()), ("--node-group-auto-discovery", discovery.is_empty())];
        let given = flags.into_iter().filter(|(_, is_absent)| !is_absent);
        given.map(|(flag, _)| format!("{flag} has no effect: {why}")).collect()
    }

    /// Returns every warning that a command should print about its flags.
    pub fn all_warnings(&self) -> impl Iterator<Item = String> {
        self.warnings
            .iter()
            .cloned()
            .chain(self.suspect_values().into_iter().map(|(fact, fix)| format!("{fact}; {fix}")))
    }
}

/// How to reach the API server.
#[derive(Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub server: Option<String>,
    pub user_agent: Option<String>,
}
