//! The watches that keep the engine's model current, and what to do when one is not allowed.

pub mod autoscalers;
mod health;

use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll_engine::{ApiErrorKind, Event};
use plimsoll_model::keys::PRIORITY_EXPANDER_MAP;
use plimsoll_model::{Change, DeviceObjects, Expander, GeneralSettings, Kind, ObjectKey, Settings};
use plimsoll_objects::{api_of, translate};
use tokio::sync::{mpsc, oneshot};
use tracing::warn;

pub use self::health::WatchHealth;
use crate::Error;
use crate::api::{Api, Collection, Failure, ObjectRef};
use crate::watch::{Seen, USUAL_SILENCE, follow_any};

const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// Nothing can be planned without Nodes, Pods and budgets, so a dead connection for them is replaced sooner.
const ESSENTIAL_SILENCE: Duration = Duration::from_secs(20);

/// What the engine's thread is sent.
pub enum Input {
    Event(Event),
    /// Whether this watch is current, or known not to be available.
    Watch(Source, Result<(), Failure>),
}

/// What one watch follows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Every(Kind),
    /// ConfigMaps are large and many, so only those that matter are read.
    ConfigMap(ObjectKey),
}

impl Source {
    pub fn all(general: &GeneralSettings, with_priorities: bool) -> BTreeSet<Source> {
        let priorities = with_priorities.then_some(PRIORITY_EXPANDER_MAP);
        let maps = priorities.into_iter().chain([general.status_config_map.as_str()]);
        let kinds =
            Kind::ALL.into_iter().filter(|kind| *kind != Kind::ConfigMap && general.reads(*kind)).map(Self::Every);
        kinds.chain(maps.map(|name| Self::ConfigMap(ObjectKey::new(general.namespace.clone(), name)))).collect()
    }

    pub fn watched(settings: &Settings) -> BTreeSet<Source> {
        Self::all(&settings.general, settings.scale_up.expanders.contains(&Expander::Priority))
    }

    /// Returns its collection in each version that a cluster may serve.
    pub fn versions(&self) -> Vec<Collection> {
        match self {
            Self::Every(kind) => Collection::versions_of(*kind, None),
            Self::ConfigMap(key) => {
                vec![
                    Collection::of(Kind::ConfigMap, Some(&key.namespace))
                        .with_fields(format!("metadata.name={}", key.name)),
                ]
            }
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Every(kind) => *kind,
            Self::ConfigMap(_) => Kind::ConfigMap,
        }
    }

    fn is_essential(&self) -> bool {
        matches!(self.kind(), Kind::Node | Kind::Pod | Kind::PodDisruptionBudget)
    }

    /// Feeds the engine for as long as it runs.
    pub async fn feed(self, api: Api, inputs: mpsc::Sender<Input>) -> Result<(), Error> {
        let versions = self.versions();
        let patience = if self.is_essential() { ESSENTIAL_SILENCE } else { USUAL_SILENCE };
        let (refusal, refused) = oneshot::channel();
        let mut translator = Translator { source: self.clone(), listing: None, listed: false, refusal: Some(refusal) };
        let mut following =
            std::pin::pin!(follow_any(&api, &versions, patience, &inputs, |seen| translator.take(seen)));
        let failure = tokio::select! {
            () = &mut following => return Ok(()),
            Ok(failure) = refused => failure,
        };
        match &self {
            _ if self.is_essential() => return Err(Error::Forbidden(failure.message)),
            Self::Every(kind) => {
                explain_absence(*kind, &failure).inspect(|absence| warn!("{absence}"));
                inputs.send(Input::Watch(self.clone(), Ok(()))).await.ok();
                following.await;
            }
            Self::ConfigMap(key) => poll_config_map(&api, key, &inputs).await,
        }
        Ok(())
    }
}

struct Translator {
    source: Source,
    /// The keys that the listing under way has put.
    listing: Option<BTreeSet<ObjectKey>>,
    listed: bool,
    /// It is told if the kind is refused before it was ever listed.
    refusal: Option<oneshot::Sender<Failure>>,
}

impl Translator {
    fn take(&mut self, seen: Seen) -> Option<Input> {
        let kind = self.source.kind();
        let change = match seen {
            Seen::Listing => {
                self.listing = Some(BTreeSet::new());
                return None;
            }
            Seen::Put(json) => {
                let object = translate(kind, json).object;
                if let Some(keys) = &mut self.listing {
                    keys.insert(object.id().1);
                }
                Change::Put(object)
            }
            Seen::Deleted(json) => Change::Delete(kind, translate(kind, json).object.id().1),
            Seen::Listed => {
                self.listed = true;
                match (&self.source, self.listing.take()?) {
                    (Source::Every(_), keys) => Change::Listed(kind, keys),
                    (Source::ConfigMap(key), keys) => keys.is_empty().then(|| Change::Delete(kind, key.clone()))?,
                }
            }
            Seen::Current => return Some(Input::Watch(self.source.clone(), Ok(()))),
            Seen::Stale(failure) => {
                return self.state_after(failure).map(|is| Input::Watch(self.source.clone(), is));
            }
        };
        Some(Input::Event(Event::Cluster(change)))
    }

    fn state_after(&mut self, failure: Failure) -> Option<Result<(), Failure>> {
        if !self.listed && failure.is_refusal() {
            let Some(refusal) = self.refusal.take() else { return Some(Ok(())) };
            refusal.send(failure).ok();
            return None;
        }
        // The objects of a deleted CRD were reported gone before it went, so nothing is missed.
        Some(if failure.kind() == ApiErrorKind::NotFound { Ok(()) } else { Err(failure) })
    }
}

/// Returns `None` for the kinds that most clusters do without.
pub fn explain_absence(kind: Kind, failure: &Failure) -> Option<String> {
    let loss = match kind {
        Kind::InstanceType | Kind::Commitment | Kind::VolcanoJob | Kind::VolcanoQueue => return None,
        _ if kind.is_pod_group() => return None,
        // Before Kubernetes 1.34 a cluster has none of these, and a pod with claims gives the reason itself.
        _ if DeviceObjects::KINDS.contains(&kind) && failure.kind() != ApiErrorKind::Forbidden => return None,
        Kind::DeviceTaintRule => return None,
        _ if DeviceObjects::KINDS.contains(&kind) => "Pods with ResourceClaims buy no node, and keep theirs",
        Kind::NodeGroup => "Groups take their settings from tags and flags only",
        Kind::Deployment => "Deployments get no surge replica before a drain",
        Kind::LimitRange | Kind::PriorityClass | Kind::RuntimeClass => {
            "What it adds to DaemonSet pods is learned from live nodes only"
        }
        Kind::ResourceQuota => "Room may be held for pods that a quota refuses",
        _ => "Planning goes on without that kind",
    };
    let plural = api_of(kind).plural;
    Some(match (kind, failure.kind()) {
        (_, ApiErrorKind::Forbidden) => format!("No right to read {plural}. {loss}"),
        (Kind::NodeGroup, _) => {
            format!("The NodeGroup CRD is not installed (`plimsoll crds | kubectl apply -f -`). {loss}")
        }
        _ => format!("The API server does not serve {plural}. {loss}"),
    })
}

/// Some versions of Cluster Autoscaler's chart may get its ConfigMaps and not watch them.
async fn poll_config_map(api: &Api, key: &ObjectKey, inputs: &mpsc::Sender<Input>) {
    let mut warned = false;
    while !inputs.is_closed() {
        let read = match api.get(&ObjectRef::of(Kind::ConfigMap, key)).await {
            Ok(json) => Ok(Change::Put(translate(Kind::ConfigMap, &json).object)),
            Err(failure) if failure.is_refusal() => {
                if failure.kind() == ApiErrorKind::Forbidden && !std::mem::replace(&mut warned, true) {
                    warn!("No right to get ConfigMap {key}. Its pause switch or priorities have no effect");
                }
                Ok(Change::Delete(Kind::ConfigMap, key.clone()))
            }
            Err(failure) => Err(failure),
        };
        let state = read.as_ref().map(drop).map_err(Failure::clone);
        if let Ok(change) = read {
            inputs.send(Input::Event(Event::Cluster(change))).await.ok();
        }
        inputs.send(Input::Watch(Source::ConfigMap(key.clone()), state)).await.ok();
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
