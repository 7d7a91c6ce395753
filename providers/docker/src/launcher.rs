//! The calls for open groups.

use async_trait::async_trait;
use plimsoll_model::{
    CloudError, CloudErrorKind, CloudGroup, FailureScope, InstanceId, InstanceType, Listing, Name, NodeTemplate,
    OpenGroups, OpenSpec, Order, keys,
};
use plimsoll_objects::LocalGroup;
use plimsoll_provider::local::{Purchase, Supply};
use plimsoll_provider::{Launcher, Provider, rejected, uncertain};

use crate::provider::{DockerCloud, no_quota, room_beside};

impl DockerCloud {
    /// Returns the types that a kubelet on this machine can be, and why each of the others is left out.
    async fn types(&self) -> Result<(Vec<InstanceType>, Vec<String>), CloudError> {
        let (mut usable, mut warnings, arch) = (Vec::new(), Vec::new(), &self.containers.arch);
        for mut of_type in self.cluster.instance_types().await? {
            let stated = of_type.node.labels.get(keys::ARCH).filter(|stated| *stated != arch);
            let foreign = stated.map(|stated| format!("it is {stated}, and Docker's machine is {arch}"));
            let mut nodes = of_type.offerings.iter().map(|it| OpenSpec::default().node(&Name::default(), &of_type, it));
            match foreign.or_else(|| nodes.find_map(|node| self.kubelet(&Name::default(), &node).obstacle())) {
                Some(why) => warnings.push(format!("the type {} is left out: {why}", of_type.name)),
                None => {
                    of_type.node.labels = of_type.node.labels.with(keys::ARCH, arch.clone());
                    usable.push(of_type);
                }
            }
        }
        Ok((usable, warnings))
    }

    /// Why no kubelet can register with what the group adds to its types.
    fn obstacle(&self, group: &Name, spec: &OpenSpec) -> Option<String> {
        let taints = [&spec.taints[..], &spec.startup_taints].concat();
        self.kubelet(group, &NodeTemplate { labels: spec.labels.clone(), taints, ..NodeTemplate::default() }).obstacle()
    }
}

#[async_trait]
impl Launcher for DockerCloud {
    async fn list(&self, groups: &OpenGroups) -> Result<Listing, CloudError> {
        let types = async { if groups.is_empty() { Ok(Default::default()) } else { self.types().await } };
        let (state, (types, mut unusable)) = tokio::try_join!(self.read(), types)?;
        if let more @ 1.. = unusable.len().saturating_sub(3) {
            unusable.splice(3.., [format!("{more} more types are left out")]);
        }
        Ok(self.launches.list(groups, types, &state.machines, |name| {
            let object = state.groups.get(name).cloned().unwrap_or_else(|| Ok(LocalGroup::default()))?;
            let mut group = self.describe(name, &object, &state);
            group.warnings.extend(unusable.iter().cloned());
            let obstacle = groups.get(name).and_then(|spec| self.obstacle(name, spec));
            Ok(CloudGroup { no_growth: group.no_growth.or(obstacle), ..group })
        }))
    }

    async fn launch(&self, group: &Name, spec: &OpenSpec, orders: &[Order]) -> Result<(), CloudError> {
        let _alone = self.growing.lock().await;
        let (state, (types, _)) = tokio::try_join!(self.read(), self.types())?;
        self.obstacle(group, spec).map_or(Ok(()), |why| Err(rejected(format!("{group} cannot grow: {why}"))))?;
        let setup = self.containers.prepare(state.image_of(state.group(group)?)?).await?;
        let supply = |_: &_, _: &_, promised| {
            let most = room_beside(&state.machines).saturating_sub(promised);
            Supply::failing_after(most, CloudErrorKind::Quota, FailureScope::Group, no_quota().message)
        };
        for Purchase { count, mut node, origin } in
            self.launches.accept((group, spec, orders), &types, &state.machines, supply)?
        {
            node.taints.extend(spec.startup_taints.iter().cloned());
            let started = self.start(&setup, &self.kubelet(group, &node), Some(&origin), count).await;
            started.map_err(|error| uncertain(error.message))?;
        }
        Ok(())
    }

    async fn cancel(&self, group: &Name, orders: &[Order]) -> Result<(), CloudError> {
        self.launches.cancel(group, orders);
        Ok(())
    }

    async fn terminate(&self, group: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        self.delete(group, instances).await
    }
}
