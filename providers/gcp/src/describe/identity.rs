//! Which of a project's GKE clusters is the one that Plimsoll runs for. The names of groups cannot tell: one
//! cluster's name may begin with another's, and GKE shortens long ones.

use plimsoll_provider::ApiServer;

use crate::api::{Cluster, Clusters};

#[derive(Clone)]
pub struct ClusterIdentity {
    /// `--cluster-name`
    pub name: Option<String>,
    pub api_server: ApiServer,
}

impl ClusterIdentity {
    /// The API server's identity overrides the flag. Names repeat between locations, so a name counts only if it is
    /// the only one of a whole list.
    pub fn position(&self, listed: &Clusters) -> Option<usize> {
        let ApiServer { host, authorities } = &self.api_server;
        let only = |is_it: &dyn Fn(&Cluster) -> bool| {
            let mut found = listed.clusters.iter().enumerate().filter(|(_, cluster)| is_it(cluster)).map(|(at, _)| at);
            found.next().filter(|_| found.next().is_none())
        };
        only(&|cluster| cluster.dns_endpoint().is_some_and(|own| own.eq_ignore_ascii_case(host)))
            .or_else(|| only(&|cluster| cluster.authorities().iter().any(|own| authorities.contains(own))))
            .or_else(|| only(&|cluster| listed.missing_zones.is_empty() && Some(&cluster.name) == self.name.as_ref()))
    }
}
