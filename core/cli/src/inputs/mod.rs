//! What a one-off command looks at: a cluster, read from files or from its API server.

mod inferred;
pub mod karpenter;
pub mod pods;
pub mod snapshot;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use plimsoll_controller::{Api, MEMORY_KEY, find_other_autoscalers, list_scaling_objects, read_cluster};
use plimsoll_engine::Recalled;
use plimsoll_inventory::Inventory;
use plimsoll_model::autoscaling::ScalingKind;
use plimsoll_model::{Cluster, Kind, Listing, NodeGroup, Settings, Time, Warning};
use plimsoll_objects::karpenter::KINDS;
use plimsoll_objects::{Document, Input, add_manifest_pods, instance_type_object};
use plimsoll_provider::group_name;
use serde_json::Value;

pub use self::inferred::{can_infer_groups, infer_groups};
use self::karpenter::Like;
use self::pods::PodInput;
use self::snapshot::SnapshotRecord;
use crate::clouds::Cloud;
use crate::flags::Options;
use crate::output;

pub const GROUPS_ARE_IN_FILES: &str =
    "the groups come from the files, where plimsoll.dev/min-size and max-size bound a NodeGroup";

#[derive(Args)]
pub struct Source {
    /// Read a file, a directory with its subdirectories, or - for standard input, in place of the live cluster
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// The time to judge at [default: a snapshot's own, else the present]
    #[arg(long, value_name = "RFC3339")]
    now: Option<Time>,
    /// In files, group nodes by their EKS, GKE, AKS or Karpenter labels, as is done for a live cluster
    #[arg(long)]
    infer_groups: bool,
    #[command(flatten)]
    like: Like,
}

#[derive(Default)]
pub struct Inputs {
    pub cluster: Cluster,
    /// The cloud's groups, if a provider was asked.
    pub listing: Option<Listing>,
    /// The running controller's stored record, as text and as read.
    pub memory: Option<(String, Recalled)>,
    /// Autoscalers of pods and their metrics, and until they are translated, Karpenter's objects.
    pub documents: Vec<Document>,
    /// What was made of the documents.
    pub pods: PodInput,
    pub warnings: Vec<Warning>,
    pub now: Time,
    /// This is true for the whole of a real cluster, live or in a snapshot.
    pub is_real: bool,
    pub has_inferred_groups: bool,
    /// This is set for a live cluster.
    pub config: Option<kube::Config>,
}

impl Source {
    pub async fn read(&self, options: &Options) -> Result<Inputs> {
        let why_unread = match options.cloud {
            _ if !self.files.is_empty() => Some(GROUPS_ARE_IN_FILES),
            None => Some("no cloud is asked without --cloud-provider"),
            Some(cloud) => cloud.is_local().then_some("this provider's groups are the cluster's NodeGroups"),
        };
        why_unread.into_iter().flat_map(|why| options.unread_group_flags(why)).for_each(output::warn);
        let mut inputs = if self.files.is_empty() {
            Inputs::live(options, &self.like, |_, _| {}).await?
        } else {
            self.read_files()?
        };
        inputs.cluster.version = options.settings.general.kubernetes.unwrap_or(inputs.cluster.version);
        inputs.now = self.now.unwrap_or(inputs.now);
        let has_types = !inputs.cluster.instance_types.is_empty();
        let is_described = |group: &NodeGroup| group.template.is_some() || group.open.is_some() && has_types;
        let has_no_groups = inputs.listing.is_none() && !inputs.cluster.node_groups.values().any(is_described);
        let pools = karpenter::translate(&karpenter::take(&mut inputs.documents), inputs.is_real)?;
        inputs.warnings.extend(karpenter::add_to(&mut inputs.cluster, inputs.listing.as_mut(), pools));
        if self.infer_groups || inputs.is_real && has_no_groups {
            let warning = infer_groups(&mut inputs.cluster);
            inputs.has_inferred_groups = warning.is_some();
            inputs.warnings.extend(warning);
        }
        let is_undated = self.now.is_none() && !inputs.is_real;
        inputs.pods = PodInput::read(&mut inputs, options, is_undated).await?;
        Ok(inputs)
    }

    fn read_files(&self) -> Result<Inputs> {
        let kept = [&ScalingKind::ALL.map(ScalingKind::as_str)[..], &KINDS, &[snapshot::KIND]].concat();
        let Input { cluster, warnings, documents } = Input::read(&self.files, &kept)?;
        let (records, documents): (Vec<_>, _) = documents.into_iter().partition(|found| found.kind == snapshot::KIND);
        let mut inputs = Inputs { cluster, warnings, documents, now: present(), ..Inputs::default() };
        match records.iter().rfind(|record| record.api_version == snapshot::API_VERSION) {
            Some(record) => record.parse::<SnapshotRecord>()?.restore(&mut inputs)?,
            None => add_manifest_pods(&mut inputs.cluster)?,
        }
        Ok(inputs)
    }
}

impl Inputs {
    /// Reads the live cluster, which needs only the right to read. `each` sees the JSON of every object.
    async fn live(options: &Options, like: &Like, mut each: impl FnMut(Kind, &str)) -> Result<Self> {
        let config = options.connection.config().await?;
        let (api, mut inputs) =
            (Api::new(config.clone())?, Self::of_cluster(config.clone(), options, &mut each).await?);
        let (mut documents, absences) = list_scaling_objects(&api, &options.settings.pods).await;
        inputs.warnings.extend(absences.into_iter().chain(other_autoscalers(&api, options).await));
        match karpenter::list(&api).await {
            Ok(found) => documents.extend(found),
            // Without the right to ask, a cluster that has no NodePools answers the same.
            Err(failure) if karpenter::has_its_nodes(&inputs.cluster) => {
                inputs.warnings.push(Warning { object: "NodePool".into(), message: format!("not read: {failure}") });
            }
            Err(_) => {}
        }
        // The fake provider's groups are in the cluster already.
        if let Some(cloud) = options.cloud.filter(|cloud| *cloud != Cloud::Fake) {
            let (router, open) = (cloud.router(options, &config).await?, inputs.cluster.open_groups());
            inputs.listing = Some(router.list(&open).await.context("cannot list the cloud's node groups")?);
            for of_type in like.types(&router).await? {
                each(Kind::InstanceType, &instance_type_object(&group_name(&of_type.name), &of_type).to_string());
                inputs.cluster.instance_types.insert(group_name(&of_type.name), of_type);
            }
        }
        inputs.cluster.version = match options.settings.general.kubernetes {
            Some(version) => version,
            None => api.version().await.unwrap_or_default(),
        };
        Ok(Self { documents, ..inputs })
    }

    /// Reads the cluster alone, without the cloud and the autoscalers of pods.
    pub async fn of_cluster(config: kube::Config, options: &Options, mut each: impl FnMut(Kind, &str)) -> Result<Self> {
        let (general, now, mut record) = (&options.settings.general, present(), None);
        let each = |kind, json: &str| {
            if kind == Kind::ConfigMap
                && let Ok(map) = serde_json::from_str::<Value>(json)
                && map["metadata"]["name"] == *general.status_config_map
            {
                record = map["data"][MEMORY_KEY].as_str().map(str::to_owned);
            }
            each(kind, json);
        };
        let (cluster, warnings) = read_cluster(config.clone(), general, each).await?;
        let mut inputs = Self { cluster, warnings, now, is_real: true, config: Some(config), ..Self::default() };
        inputs.recall(record);
        Ok(inputs)
    }

    fn recall(&mut self, record: Option<String>) {
        let Some(record) = record else { return };
        match Recalled::parse(&record) {
            Ok(recalled) => self.memory = Some((record, recalled)),
            Err(error) => {
                self.warnings.push(Warning { object: Kind::ConfigMap.to_string(), message: error.to_string() })
            }
        }
    }

    pub fn inventory(&self, settings: &Settings) -> Inventory {
        match &self.memory {
            Some((_, recalled)) => recalled.inventory(&self.cluster, self.listing.as_ref(), settings, self.now),
            None => Inventory::build_once(&self.cluster, self.listing.as_ref(), settings, self.now),
        }
    }
}

/// A plan is made as if these were stopped, which is what someone who is about to switch wants to see.
async fn other_autoscalers(api: &Api, options: &Options) -> Vec<Warning> {
    let own = options.owner();
    let found = find_other_autoscalers(api, &options.settings.general, &own).await.unwrap_or_default();
    let others = found.into_iter().filter(|other| !other.is_plimsoll || other.config_map != own.config_map);
    others
        .map(|other| {
            let message = if other.is_plimsoll {
                "a running Plimsoll keeps its pause switch and its memory here, and these flags name another ConfigMap; \
                 pass its namespace to learn what it would do"
            } else {
                "a live Cluster Autoscaler writes it, and Plimsoll would leave its groups alone until it has stopped"
            };
            Warning::new(Kind::ConfigMap, other.config_map, message)
        })
        .collect()
}

pub fn present() -> Time {
    jiff::Timestamp::now().into()
}
