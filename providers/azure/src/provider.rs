use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_model::{CloudError, InstanceId, Listing, Name};
use plimsoll_provider::pools::Pools;
use plimsoll_provider::{Launcher, Provider};

use crate::api::{Arm, Retail};
use crate::config::Config;
use crate::describe::{ClusterIdentity, Describer};
use crate::discovery::Discovery;
use crate::open::Aks;
use crate::sets::ScaleSets;

pub struct Azure {
    api: Arc<Arm>,
    sets: ScaleSets,
    pools: Pools<Aks>,
}

impl Azure {
    pub fn new(
        discovery: Discovery,
        identity: ClusterIdentity,
        config: Config,
        token_transport: Option<azure_core::http::Transport>,
        lag: Duration,
    ) -> Result<Self, CloudError> {
        let retail = config.prices.clone().map(Retail::new).transpose()?;
        let api = Arc::new(Arm::new(config, token_transport)?);
        let describer = Arc::new(Describer::new(&api, retail, identity));
        let pools = Pools::new(Aks::new(&api, &describer, lag), lag);
        Ok(Self { sets: ScaleSets::new(&api, &describer, discovery, lag), api, pools })
    }
}

#[async_trait]
impl Provider for Azure {
    async fn list(&self) -> Result<Listing, CloudError> {
        Ok(self.sets.list(self.sets.discovery.find(&self.api).await?).await)
    }

    async fn lead(&self) {
        tokio::join!(self.sets.correct_counts(), self.pools.cloud().sets.correct_counts(), self.pools.lead());
    }

    async fn grow(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        self.sets.grow(name, from, to).await
    }

    async fn delete(&self, name: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        self.sets.delete(name, instances).await
    }

    async fn withdraw(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        self.sets.withdraw(name, from, to).await
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(&self.pools)
    }
}
