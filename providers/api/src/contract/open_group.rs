//! An open group under test, with a provider that leads for as long as the group is held.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::{
    CloudError, CloudGroup, Effect, InstanceId, InstanceState, LaunchFailure, Name, NodeClaimId, OfferingKey,
    OpenGroups, OpenSpec, Order, Taint,
};
use tokio::task::JoinSet;

use super::{LaunchBackend, Launched, eventually};
use crate::{Launcher, Provider, unfilled};

type Machines = BTreeMap<InstanceId, Launched>;

pub fn order(offering: &OfferingKey, count: u32) -> Order {
    Order { offering: offering.clone(), count, minimum: 0, token: NodeClaimId(fastrand::u64(..1 << 53)) }
}

pub struct OpenGroup<'a> {
    backend: &'a dyn LaunchBackend,
    pub provider: Arc<dyn Provider>,
    pub name: Name,
    pub spec: OpenSpec,
    /// What listings are asked for.
    pub groups: OpenGroups,
    _leading: JoinSet<()>,
}

impl<'a> OpenGroup<'a> {
    pub async fn new(backend: &'a dyn LaunchBackend, name: &str) -> Self {
        let (provider, mut leading) = (backend.start().await, JoinSet::new());
        let leader = provider.clone();
        leading.spawn(async move { leader.lead().await });
        let starting = Taint::new("example.com/starting", "true", Effect::NoSchedule);
        let spec = OpenSpec {
            like: backend.like(),
            labels: [("example.com/team", "shop")].into_iter().collect(),
            taints: vec![Taint::new("example.com/dedicated", "shop", Effect::NoSchedule)],
            startup_taints: Vec::from_iter(backend.has_startup_taints().then_some(starting)),
            ..OpenSpec::default()
        };
        let groups = [(name.into(), spec.clone())].into();
        Self { backend, provider, name: name.into(), spec, groups, _leading: leading }.described().await
    }

    /// Lets time pass until `holds` accepts a listing.
    pub async fn listed_when(&self, what: &str, holds: impl Fn(&CloudGroup) -> bool) -> CloudGroup {
        let look = async || {
            self.backend.settle().await;
            let mut listed = self.listed().await;
            listed.open.as_mut().unwrap().types = Arc::default();
            listed
        };
        eventually(what, look, holds).await
    }

    /// Waits for a shortfall that has a failure.
    pub async fn failure(&self) -> LaunchFailure {
        let failure = |listed: &CloudGroup| listed.open.as_ref()?.shortfalls.iter().find_map(|it| it.failure.clone());
        failure(&self.listed_when("a failure", |listed| failure(listed).is_some()).await).unwrap()
    }

    /// Makes a second group of the same provider.
    pub async fn beside(&mut self, name: &str) -> Self {
        self.groups.insert(name.into(), self.spec.clone());
        let (provider, spec, groups) = (self.provider.clone(), self.spec.clone(), self.groups.clone());
        let backend = self.backend;
        Self { backend, provider, name: name.into(), spec, groups, _leading: JoinSet::new() }.described().await
    }

    /// Ends the provider's work in the background. Its calls can still be made.
    pub fn stop_leading(self) -> Self {
        Self { _leading: JoinSet::new(), ..self }
    }

    /// A catalogue may take several listings to read.
    async fn described(self) -> Self {
        self.backend.set_group(&self.name, Some(&self.spec)).await;
        let count_types = async || {
            let group = self.launcher().list(&self.groups).await?.remove(&self.name).transpose()?;
            Ok::<_, CloudError>(group.and_then(|group| group.open).map_or(0, |open| open.types.len()))
        };
        eventually("the catalogue", count_types, |count| matches!(count, Ok(1..))).await.unwrap();
        self
    }

    pub fn launcher(&self) -> &dyn Launcher {
        self.provider.launcher().unwrap()
    }

    pub async fn launch(&self, orders: &[Order]) -> Result<(), CloudError> {
        self.launcher().launch(&self.name, &self.spec, orders).await
    }

    /// Every listing must name each instance's offering, and account for the whole target.
    pub async fn listed(&self) -> CloudGroup {
        let listed = self.launcher().list(&self.groups).await.unwrap().remove(&self.name).unwrap().unwrap();
        let open = listed.open.as_ref().unwrap();
        let counted = || listed.instances.iter().filter(|instance| instance.state.is_counted());
        assert_eq!(counted().find(|it| !open.offerings.contains_key(&it.id)), None, "an instance has no offering");
        let short: u32 = open.shortfalls.iter().map(|shortfall| shortfall.count).sum();
        assert_eq!(listed.target, counted().count() as u32 + short, "{:?}, {:?}", listed.instances, open.shortfalls);
        listed
    }

    /// How much of the listed target is of each of the backend's offerings.
    pub async fn ordered(&self) -> [u32; 2] {
        let listed = self.listed().await;
        let open = listed.open.unwrap();
        let counts = self.backend.offerings().map(|key| {
            let made = listed.instances.iter().filter(|it| it.state.is_counted() && open.offerings[&it.id] == key);
            let short = open.shortfalls.iter().filter(|shortfall| shortfall.offering == key);
            made.count() as u32 + short.map(|shortfall| shortfall.count).sum::<u32>()
        });
        assert_eq!(counts.iter().sum::<u32>(), listed.target, "{:?}, {:?}", open.offerings, open.shortfalls);
        counts
    }

    /// Waits until the backend and the listing agree on so many running machines of each offering, and no more to come.
    pub async fn settled(&self, counts: [u32; 2]) -> Machines {
        let look = async || {
            self.backend.settle().await;
            let (machines, mut listed) = (self.backend.machines(&self.name).await, self.listed().await);
            listed.open.as_mut().unwrap().types = Arc::default();
            (machines, listed)
        };
        let agree = |(machines, listed): &(Machines, CloudGroup)| {
            let count = |key| machines.values().filter(|machine| machine.offering == key).count() as u32;
            let running = listed.instances.iter().filter(|instance| instance.state == InstanceState::Running);
            let offerings = &listed.open.as_ref().unwrap().offerings;
            let running: BTreeMap<_, _> = running.map(|instance| (&instance.id, &offerings[&instance.id])).collect();
            self.backend.offerings().map(count) == counts
                && (listed.target, unfilled(listed)) == (counts.iter().sum(), 0)
                && running == machines.iter().map(|(id, machine)| (id, &machine.offering)).collect()
        };
        eventually(&format!("{counts:?} running machines in {}", self.name), look, agree).await.0
    }

    /// Terminates what is left.
    pub async fn end(self) {
        let left: Vec<_> = self.backend.machines(&self.name).await.into_keys().collect();
        if !left.is_empty() {
            self.launcher().terminate(&self.name, &left).await.unwrap();
        }
        self.settled([0, 0]).await;
        self.backend.set_group(&self.name, None).await;
    }
}
