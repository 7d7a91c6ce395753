//! Configures a kubelet so that its Node is what the group's template says.

use plimsoll_model::{Name, NodeTemplate, Resources, format_amount, keys};
use serde_json::{Value, json};

/// What a node needs to join. It holds a credential, so it cannot be printed.
pub struct BootstrapToken {
    endpoint: String,
    token: String,
    ca_hash: String,
}

impl BootstrapToken {
    pub fn from_join_command(command: &str) -> Option<Self> {
        let after = |word| command.split_whitespace().skip_while(|own| *own != word).nth(1).map(String::from);
        Some(Self {
            endpoint: after("join")?,
            token: after("--token")?,
            ca_hash: after("--discovery-token-ca-cert-hash")?,
        })
    }
}

pub struct Kubelet<'a> {
    pub group: &'a Name,
    pub template: &'a NodeTemplate,
    pub machine: &'a Resources,
}

impl Kubelet<'_> {
    /// Why no kubelet on this machine can register such a Node.
    pub fn obstacle(&self) -> Option<String> {
        let NodeTemplate { labels, taints, allocatable, .. } = self.template;
        let is_made = |resource: &str| [keys::PODS, keys::EPHEMERAL_STORAGE].contains(&resource);
        let mut amounts = allocatable.iter().filter(|(resource, _)| !is_made(resource));
        if let Some((resource, amount)) = amounts.find(|(resource, amount)| *amount > self.machine.get(resource)) {
            let [wanted, had] = [amount, self.machine.get(resource)].map(|amount| format_amount(resource, amount));
            return Some(format!("its template has {wanted} of {resource}, and Docker's machine has {had}"));
        }
        // These end up in the kubelet's command line, where a space or a comma would begin another argument.
        let pairs = labels.iter().map(|(key, value)| [key, value]).chain(taints.iter().map(|it| [&it.key, &it.value]));
        let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        if let Some(text) = pairs.flatten().chain([self.group]).find(|text| !is_plain(text)) {
            return Some(format!("{:?} cannot be part of a label or a taint", text.as_str()));
        }
        let (key, _) = labels.iter().find(|(key, _)| !keys::kubelet_may_set(key))?;
        Some(format!("a kubelet may not give its Node the label {key}; use a domain of your own"))
    }

    /// Returns kubeadm's JoinConfiguration.
    pub fn join(&self, name: &str, provider_id: &str, bootstrap: &BootstrapToken) -> Value {
        let NodeTemplate { labels, taints, allocatable, .. } = self.template;
        let labels = labels.with(keys::NODE_GROUP, self.group.clone()).with(keys::HOSTNAME, name);
        let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let (cpu, memory) = (self.machine.cpu - allocatable.cpu, self.machine.memory - allocatable.memory);
        let flags = [
            ("provider-id", provider_id.into()),
            ("node-labels", labels.join(",")),
            ("max-pods", allocatable.get(keys::PODS).to_string()),
            ("system-reserved", format!("cpu={cpu}m,memory={memory}")),
        ];
        json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "JoinConfiguration",
            "discovery": {"bootstrapToken": {
                "apiServerEndpoint": bootstrap.endpoint,
                "token": bootstrap.token,
                "caCertHashes": [bootstrap.ca_hash],
            }},
            "nodeRegistration": {
                "name": name,
                "criSocket": "unix:///run/containerd/containerd.sock",
                "taints": taints,
                "kubeletExtraArgs": flags.map(|(name, value)| json!({"name": name, "value": value})),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_that_no_kubelet_here_can_match_is_named() {
        let (group, machine) = ("small".into(), Resources::new(2000, 4 << 30));
        let obstacle = |allocatable: Resources, key: &str, value: &str| {
            let template =
                NodeTemplate { labels: [(key, value)].into_iter().collect(), allocatable, ..Default::default() };
            Kubelet { group: &group, template: &template, machine: &machine }.obstacle().unwrap_or_default()
        };
        let fitting = || machine.clone().with(keys::PODS, 10);
        for key in ["tier", "notkubernetes.io/a", keys::ZONE, keys::INSTANCE_TYPE] {
            assert_eq!(obstacle(fitting(), key, "a"), "");
        }
        assert!(
            obstacle(fitting().with(keys::CPU, 2500), "a", "b").contains("2500m of cpu, and Docker's machine has 2")
        );
        assert!(obstacle(fitting().with(keys::NVIDIA_GPU, 1), "a", "b").contains("nvidia.com/gpu"));
        assert!(obstacle(fitting(), "a", "b --anonymous-auth").contains("cannot be part of a label"));
        assert!(obstacle(fitting(), "node-role.kubernetes.io/worker", "").contains("may not give"));
    }
}
