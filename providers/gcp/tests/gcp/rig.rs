use std::sync::Arc;
use std::time::Duration;

use google_cloud_auth::credentials::user_account;
use plimsoll_doubles::gcp::{self as double, Double, Group, Project};
use plimsoll_model::{CloudError, CloudGroup, InstanceId, Name};
use plimsoll_provider::contract::eventually;
use plimsoll_provider::{CloudOptions, Provider, rejected};
use serde_json::Value;

pub const LONG_LAG: Duration = Duration::from_hours(1);

/// A provider on a double of its own.
pub struct Rig {
    pub double: Double,
    pub provider: Arc<dyn Provider>,
}

pub fn by_prefix(prefix: &str) -> CloudOptions {
    CloudOptions {
        discovery: vec![format!("mig:namePrefix={prefix},min=0,max=10")],
        regional: true,
        cluster_name: Some("demo".into()),
        ..Default::default()
    }
}

pub fn gke(pool: Value) -> Group {
    let env = "AUTOSCALER_ENV_VARS: node_labels=cloud.google.com/gke-nodepool=pool";
    Group { pool: Some(pool), ..Group::default() }.with_metadata("kube-env", env)
}

pub async fn start(groups: impl IntoIterator<Item = (&str, Group)>) -> Double {
    let double = Double::start(Project::default()).await.unwrap();
    double.state().groups.extend(groups.into_iter().map(|(name, group)| (name.into(), group)));
    double
}

/// Connects the real provider, and refuses a configuration that points anywhere but at the double.
pub async fn connect(double: &Double, options: CloudOptions, config: &[u8]) -> Result<Arc<dyn Provider>, CloudError> {
    connect_with_lag(double, options, config, LONG_LAG).await
}

pub async fn connect_with_lag(
    double: &Double,
    options: CloudOptions,
    config: &[u8],
    lag: Duration,
) -> Result<Arc<dyn Provider>, CloudError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    let options = CloudOptions { config: Some(file.path().into()), ..options };
    let config = plimsoll_gcp::Config::read(&options, double::host(double)).await?;
    let endpoints = &config.endpoints;
    if [&endpoints.compute, &endpoints.container, &endpoints.billing, &endpoints.resource_manager] != [&double.url; 4] {
        return Err(rejected("an endpoint is not the double"));
    }
    let credentials = user_account::Builder::new(double::credentials(double)).build().unwrap();
    plimsoll_gcp::connect_with(config, credentials, lag).await
}

impl Rig {
    /// The provider manages every group, and has listed them.
    pub async fn new(groups: impl IntoIterator<Item = (&str, Group)>) -> Self {
        let rig = Self::unlisted(by_prefix("."), groups).await;
        let names: Vec<_> = rig.double.state().groups.keys().cloned().collect();
        for name in names {
            rig.listed_when(&name, |_| true).await;
        }
        rig
    }

    pub async fn unlisted(options: CloudOptions, groups: impl IntoIterator<Item = (&str, Group)>) -> Self {
        let double = start(groups).await;
        Self { provider: connect(&double, options, double::config(&double).as_bytes()).await.unwrap(), double }
    }

    pub fn key(&self, name: &str) -> Name {
        self.edit(name, |group| format!("{name}.{}", if group.regional { double::REGION } else { group.zone }).into())
    }

    pub async fn try_listed(&self, name: &str) -> Result<CloudGroup, CloudError> {
        self.provider.list().await.unwrap().remove(&self.key(name)).unwrap()
    }

    pub async fn listed(&self, name: &str) -> CloudGroup {
        self.try_listed(name).await.unwrap()
    }

    pub async fn listed_when(&self, name: &str, holds: impl Fn(&CloudGroup) -> bool) -> CloudGroup {
        eventually(name, || self.try_listed(name), |listed| listed.as_ref().is_ok_and(&holds)).await.unwrap()
    }

    pub fn edit<T>(&self, name: &str, change: impl FnOnce(&mut Group) -> T) -> T {
        change(self.double.state().groups.get_mut(name).unwrap())
    }

    /// Lets time pass, and gives the true target and members.
    pub fn settled(&self, name: &str) -> (u32, Vec<InstanceId>) {
        self.edit(name, |group| {
            group.settle();
            (group.target(), members(group))
        })
    }
}

pub fn members(group: &Group) -> Vec<InstanceId> {
    group.members().iter().map(|id| InstanceId::new(id)).collect()
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}
