use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use google_cloud_auth::credentials::Credentials;
use plimsoll_model::{CloudError, InstanceId, Listing, Name};
use plimsoll_provider::pools::Pools;
use plimsoll_provider::{Launcher, Provider};

use crate::api::{Compute, Rest};
use crate::config::Config;
use crate::describe::Describer;
use crate::discovery::Discovery;
use crate::groups::InstanceGroups;
use crate::open::Gke;

pub struct Gcp {
    api: Arc<Compute>,
    discovery: Discovery,
    groups: InstanceGroups,
    pools: Pools<Gke>,
}

impl Gcp {
    pub async fn new(config: Config, credentials: Credentials, lag: Duration) -> Result<Self, CloudError> {
        let Config { discovery, endpoints, identity } = config;
        let compute = endpoints.compute.clone();
        let rest = Arc::new(Rest::new(endpoints, credentials.clone())?);
        let api = Arc::new(Compute::new(&compute, &credentials, &rest).await?);
        let describer = Arc::new(Describer::new(&api, &rest, identity.clone()));
        let pools = Pools::new(Gke::new(&api, &rest, &describer, identity, discovery.projects(), lag), lag);
        Ok(Self { groups: InstanceGroups::new(&api, &describer, lag), api, discovery, pools })
    }
}

#[async_trait]
impl Provider for Gcp {
    async fn list(&self) -> Result<Listing, CloudError> {
        Ok(self.groups.list(self.discovery.find(&self.api).await?).await)
    }

    async fn grow(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        self.groups.grow(name, from, to).await
    }

    async fn delete(&self, name: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        self.groups.delete(name, instances).await
    }

    async fn withdraw(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        self.groups.withdraw(name, Some((from, to))).await
    }

    async fn lead(&self) {
        self.pools.lead().await;
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(&self.pools)
    }
}
