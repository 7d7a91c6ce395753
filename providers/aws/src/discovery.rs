//! Which groups are managed: those of `--nodes`, and those with every tag of `--node-group-auto-discovery`.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_autoscaling::types::{AutoScalingGroup, Filter};
use plimsoll_model::CloudError;
use plimsoll_provider::{CloudOptions, NamedGroup, rejected};

use crate::api::AutoScaling;
use crate::api::group::tag;

const EXAMPLE: &str = "asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/CLUSTER";

#[derive(Clone)]
pub struct Discovery {
    pub cluster_name: Option<String>,
    named: Vec<NamedGroup>,
    /// An empty value accepts any.
    tags: BTreeMap<String, String>,
}

impl Discovery {
    pub fn new(options: &CloudOptions) -> Result<Self, CloudError> {
        let mut tags = BTreeMap::<String, String>::new();
        for flag in &options.discovery {
            let refuse = |why: &str| rejected(format!("--node-group-auto-discovery={flag:?}: {why}"));
            let list = flag.trim().strip_prefix("asg:tag=").ok_or_else(|| refuse(&format!("write {EXAMPLE}")))?;
            for tag in list.split(',') {
                let (key, value) = tag.split_once('=').unwrap_or((tag, ""));
                let (key, value) = (key.trim(), value.trim());
                if key.is_empty() {
                    return Err(refuse("a tag's key is empty; is the cluster's name missing?"));
                }
                match tags.entry(key.into()).or_default() {
                    wanted if wanted.is_empty() => *wanted = value.into(),
                    wanted if value.is_empty() || wanted == value => {}
                    _ => return Err(refuse(&format!("a group must have every tag, and {key} is given two values"))),
                }
            }
        }
        let named = options.named_groups()?;
        if named.is_empty() && tags.is_empty() {
            let none = format!(
                "no Auto Scaling group is chosen; add --node-group-auto-discovery={EXAMPLE} or --nodes=MIN:MAX:NAME"
            );
            if options.cluster_name.is_none() {
                return Err(rejected(format!("{none}, or --cluster-name=CLUSTER to have only open groups")));
            }
            tracing::info!("only open groups are managed, since {none}");
        }
        Ok(Self { cluster_name: options.cluster_name.clone(), named, tags })
    }

    /// Every managed group by its name, with an error for a named one that does not exist.
    pub async fn find(
        &self,
        api: &AutoScaling,
    ) -> Result<BTreeMap<String, Result<AutoScalingGroup, CloudError>>, CloudError> {
        let tagged = if self.tags.is_empty() { Vec::new() } else { api.groups_matching(self.filters()).await? };
        let by_name = |group: AutoScalingGroup| Some((group.auto_scaling_group_name.clone()?, Ok(group)));
        let mut groups: BTreeMap<_, _> =
            tagged.into_iter().filter(|group| self.manages(group)).filter_map(by_name).collect();
        let names: Vec<_> =
            self.named.iter().map(|named| named.id.clone()).filter(|id| !groups.contains_key(id)).collect();
        groups.extend(api.groups_named(&names).await?.into_iter().filter_map(by_name));

        let region = api.region();
        for name in names {
            let message = format!("there is no Auto Scaling group {name} in {region}; check --nodes and AWS_REGION");
            groups.entry(name).or_insert(Err(rejected(message)));
        }
        if groups.is_empty() && !self.tags.is_empty() {
            let tag = |(key, value): (&String, &String)| format!("{key}={value}").trim_end_matches('=').to_owned();
            return Err(rejected(format!(
                "no Auto Scaling group in {region} has all of the tags {}; tag the groups, or check \
                 --node-group-auto-discovery, AWS_REGION and the account",
                self.tags.iter().map(tag).collect::<Vec<_>>().join(", ")
            )));
        }
        Ok(groups)
    }

    pub fn manages(&self, group: &AutoScalingGroup) -> bool {
        let has =
            |(key, value): (&String, &String)| tag(group, key).is_some_and(|own| value.is_empty() || own == value);
        self.named(group).is_some() || (!self.tags.is_empty() && self.tags.iter().all(has))
    }

    pub fn named(&self, group: &AutoScalingGroup) -> Option<&NamedGroup> {
        self.named.iter().find(|named| Some(named.id.as_str()) == group.auto_scaling_group_name())
    }

    /// Whether the groups are chosen by a tag with this cluster's name.
    pub fn names_cluster(&self, name: &str) -> bool {
        self.clusters().contains(name)
    }

    /// Returns the name that marks this cluster's machines. It follows from the flags alone, so that no change in the
    /// account can make Plimsoll lose sight of them.
    pub fn own_name(&self) -> Option<&str> {
        let tagged = self.clusters();
        self.cluster_name.as_deref().or(tagged.first().copied().filter(|_| tagged.len() == 1))
    }

    fn clusters(&self) -> BTreeSet<&str> {
        let prefixes = ["k8s.io/cluster-autoscaler/", "kubernetes.io/cluster/"];
        let in_keys = self.tags.keys().filter_map(|key| prefixes.iter().find_map(|prefix| key.strip_prefix(prefix)));
        let names = in_keys.chain(self.tags.get("eks:cluster-name").map(String::as_str));
        names.filter(|name| !["", "enabled"].contains(name) && !name.contains('/')).collect()
    }

    fn filters(&self) -> Vec<Filter> {
        let filter = |(key, value): (&String, &String)| match value.is_empty() {
            true => Filter::builder().name("tag-key").values(key).build(),
            false => Filter::builder().name(format!("tag:{key}")).values(value).build(),
        };
        self.tags.iter().map(filter).collect()
    }
}
