//! Which cluster a group belongs to, by the tags that EKS and Kubernetes' own installers put on it.

use std::collections::BTreeSet;

use aws_sdk_autoscaling::types::AutoScalingGroup;

use crate::api::group::tag;
use crate::discovery::Discovery;

/// Our cluster's name, if anything shows it.
#[derive(Clone, Default)]
pub struct Owner(Option<String>);

impl Owner {
    /// A name in the flags counts if a group bears it. Otherwise `--cluster-name` counts unless it merely repeats
    /// a discovery tag, which may be any word. Failing both, the groups must agree.
    pub fn among<'a>(groups: impl Iterator<Item = &'a AutoScalingGroup>, discovery: &Discovery) -> Self {
        let named: BTreeSet<_> = groups.flat_map(clusters).collect();
        let flag = discovery.cluster_name.as_deref();
        let flag = flag.filter(|name| named.contains(name) || !discovery.names_cluster(name));
        let tagged = || named.iter().copied().find(|name| discovery.names_cluster(name));
        let agreed = || named.first().copied().filter(|_| named.len() == 1);
        Self(flag.or_else(tagged).or_else(agreed).map(String::from))
    }

    pub fn refusal(&self, group: &AutoScalingGroup) -> Option<String> {
        let theirs = clusters(group);
        let first = theirs.first()?;
        match self.0.as_deref() {
            Some(ours) if theirs.contains(&ours) => None,
            Some(ours) => Some(format!("it belongs to the cluster {first}, and this is {ours}; see --cluster-name")),
            None => Some(format!("it belongs to the cluster {first}, and other groups to others; set --cluster-name")),
        }
    }
}

pub fn clusters(group: &AutoScalingGroup) -> Vec<&str> {
    match tag(group, "eks:cluster-name") {
        Some(name) => vec![name],
        None => group.tags().iter().filter_map(|tag| tag.key()?.strip_prefix("kubernetes.io/cluster/")).collect(),
    }
}
