//! Pod sizes, for VerticalPodAutoscalers and PodScalers.

mod boost;
pub(crate) mod bounds;
pub(crate) mod histogram;
mod joint;
pub(crate) mod need;
mod peaks;
mod pod_level;
pub(crate) mod recommender;
pub(crate) mod sizer;
mod updater;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_model::autoscaling::{
    Autoscaler, CAPPED_BY_NODES, Checkpoint, Id, LEFT_TO_HORIZONTAL, LOW_CONFIDENCE, METRICS_SOUND, PastUsage,
    PodSettings, Recommendation, UpdateMode, Vertical,
};
use plimsoll_model::{Name, Pod, QuotaRoom, Selector, Time, in_namespace, keys};

use boost::Boosts;
use joint::Joint;
use recommender::Usage;
pub(crate) use sizer::Sizer;
pub use sizer::Sizers;
use sizer::Targets;
pub(crate) use updater::Promised;
pub use updater::{Method, Update};
use updater::{Round, Updater};

use crate::ownership::OwnerTree;
use crate::predict::next_replica;
use crate::readings::MetricError;
use crate::report::{Trace, show_amount};
use crate::{Conditions, View};

const CHECKPOINT_INTERVAL: Duration = Duration::from_mins(10);
/// An older OOM kill or eviction is not counted.
pub(crate) const OLDEST_INCIDENT: Duration = Duration::from_hours(24);

/// The result of one round for one autoscaler.
#[derive(Clone, Debug, PartialEq)]
pub struct Sizing {
    pub id: Id,
    /// `None` leaves the status's recommendations as they are.
    pub recommended: Option<Vec<Recommendation>>,
    pub conditions: Conditions,
    pub updates: Vec<Update>,
    /// The checkpoints to store. Most rounds have none.
    pub checkpoints: Vec<Checkpoint>,
    /// The arithmetic, if it was asked for.
    pub steps: Vec<String>,
}

impl Sizing {
    pub(crate) fn empty(id: &Id) -> Self {
        let conditions = Conditions::default();
        Self {
            id: id.clone(),
            recommended: None,
            conditions,
            updates: Vec::new(),
            checkpoints: Vec::new(),
            steps: Vec::new(),
        }
    }
}

/// An autoscaler and its target, in one sync.
pub(crate) struct SizeContext<'a> {
    pub view: &'a View<'a>,
    pub settings: &'a PodSettings,
    pub autoscaler: &'a Autoscaler,
    pub spec: &'a Vertical,
    pub selector: &'a Selector,
    pub owners: OwnerTree,
    /// The pods that the target controls.
    pub pods: &'a [&'a Pod],
    /// The pods whose usage is taken for the target's.
    pub measured: &'a [&'a Pod],
    /// Its pods that were evicted for memory since the last round, which their controller may have deleted at once.
    pub evicted: &'a [&'a Pod],
    pub replicas: u32,
    /// A replica has been added for a drain.
    pub is_surged: bool,
    pub is_stale: bool,
    /// The autoscalers with the same target, this one included.
    pub peers: &'a [&'a Autoscaler],
}

/// What one autoscaler remembers between rounds.
#[derive(Debug)]
pub(crate) struct Memory {
    /// The usage of each container.
    usage: BTreeMap<Name, Usage>,
    /// Our own recommendation before policies and caps, once there is one.
    recommended: Option<Vec<Recommendation>>,
    /// Only a PodScaler with `withReplicas` has this.
    joint: Option<Box<Joint>>,
    checkpointed: Option<Time>,
    updater: Updater,
}

impl Memory {
    pub fn resume<'a>(spec: &Vertical, checkpoints: impl Iterator<Item = &'a Checkpoint>, now: Time) -> Self {
        let (of_load, of_containers): (Vec<_>, _) = checkpoints.partition(|saved| joint::is_own(saved));
        let usage = of_containers.into_iter().map(|saved| (saved.container.clone(), Usage::restore(saved))).collect();
        let joint = spec.with_replicas.then(|| Box::new(Joint::resume(&of_load)));
        Self { usage, joint, recommended: None, checkpointed: None, updater: Updater::resume(spec, now) }
    }

    fn usage_of(&mut self, container: &Name, spec: &Vertical) -> &mut Usage {
        let usage = self.usage.entry(container.clone()).or_default();
        usage.follow(spec.policy(container));
        usage
    }

    pub fn add_past(&mut self, past: &[PastUsage], spec: &Vertical) {
        for series in past {
            self.usage_of(&series.container, spec).add_past(series);
        }
        self.joint.iter_mut().for_each(|joint| joint.add_past(past));
    }

    pub fn recommend(&mut self, at: &SizeContext, sizing: &mut Sizing, trace: &mut Trace) {
        let now = at.view.now;
        self.usage.iter_mut().for_each(|(name, usage)| usage.follow(at.spec.policy(name)));
        let (total, problem) = self.take_samples(at);
        at.measured.iter().chain(at.evicted).for_each(|pod| self.add_incidents(pod, at));
        sizing.conditions.set(
            METRICS_SOUND,
            problem.is_none(),
            if problem.is_none() { "AllMetricsRead" } else { "FailedGetResourceMetric" },
            problem.map_or_else(|| "the pods' usage is current".into(), |problem| problem.to_string()),
        );
        let names: BTreeSet<_> = at.measured.iter().map(|pod| &pod.key.name).collect();
        self.usage.retain(|_, usage| usage.tidy(|pod| names.contains(pod), now));

        let present: BTreeSet<_> =
            at.measured.iter().flat_map(|pod| &pod.resources.containers).map(|own| &own.name).collect();
        let known: Vec<_> =
            self.usage.iter().filter(|(name, _)| present.is_empty() || present.contains(name)).collect();
        if known.iter().any(|(_, usage)| usage.confidence() < 1.0) {
            sizing.conditions.set(LOW_CONFIDENCE, true, "ShortHistory", "there is less than a day of history");
        }
        if !known.is_empty() {
            let recommend = |(name, usage): &(&Name, &Usage)| {
                let mut own = usage.recommend(name, known.len(), trace);
                if at.spec.follows_peaks {
                    usage.follow_peaks(&mut own, known.len(), now, trace);
                }
                own
            };
            let mut recommended: Vec<_> = known.iter().map(recommend).collect();
            self.joint =
                at.spec.with_replicas.then(|| self.joint.take().unwrap_or_else(|| Box::new(Joint::resume(&[]))));
            if let Some(joint) = &mut self.joint {
                let before = joint.since;
                joint.recommend(total, at, &mut recommended, trace);
                // A step and its time go into the status together.
                self.checkpointed = self.checkpointed.filter(|_| joint.since == before);
            }
            self.recommended = Some(recommended);
            if self.checkpointed.is_none_or(|last| now < last || now.since(last) >= CHECKPOINT_INTERVAL) {
                self.checkpointed = Some(now);
                sizing.checkpoints = self.usage.iter().map(|(name, usage)| usage.checkpoint(name, now)).collect();
                sizing.checkpoints.extend(self.joint.iter().flat_map(|joint| joint.checkpoints(now)));
            }
        }
    }

    /// Returns the CPU of all pods, unless one that is Ready has no sample, and what is wrong with the metrics.
    fn take_samples(&mut self, at: &SizeContext) -> (Option<i64>, Option<MetricError>) {
        let now = at.view.now;
        let samples = at.view.readings.usage_in(&at.autoscaler.id.key.namespace);
        let (mut sampled, mut total) = (false, Some(0i64));
        for pod in at.measured {
            let sample = samples.as_ref().ok().and_then(|samples| samples.get(&pod.key.name));
            let sample = sample.map(|sample| (sample, sample.at.unwrap_or(now).min(now)));
            let sample = sample.filter(|(_, taken)| now.since(*taken) <= at.settings.max_metric_age);
            total = total.filter(|_| sample.is_some() || !(pod.is_active() && pod.ready));
            for container in pod.resources.running() {
                if let Some((sample, taken)) = sample
                    && let Some(used) = sample.containers.iter().find(|used| used.name == container.name)
                    && let (Some(cpu @ 0..), Some(memory @ 0..)) = (used.cpu, used.memory)
                {
                    let usage = self.usage_of(&container.name, at.spec);
                    usage.add_cpu(&pod.key.name, cpu, taken, 1);
                    usage.add_memory(&pod.key.name, memory, taken);
                    (sampled, total) = (true, total.map(|total| total.saturating_add(cpu)));
                }
            }
        }
        let is_expected = at.measured.iter().any(|pod| pod.is_active() && pod.ready);
        let problem = samples.err().or((is_expected && !sampled).then_some(MetricError::NoCurrentSample));
        (total.filter(|_| sampled), problem)
    }

    /// As for the VPA, an eviction for memory counts as an OOM kill at what the container was using.
    fn add_incidents(&mut self, pod: &Pod, at: &SizeContext) {
        let (Some(incidents), resources, now) = (&pod.incidents, &pod.resources, at.view.now) else { return };
        let kills = incidents.oom_kills.iter().filter_map(|kill| {
            let container = resources.running().find(|own| own.name == kill.container)?;
            Some(((kill.container.clone(), resources.reserved_for(container, &keys::MEMORY.into())), kill.at))
        });
        let evictions = incidents.memory_eviction.iter();
        let evictions = evictions.flat_map(|own| own.above(resources).into_iter().map(|used| (used, own.at)));
        for ((container, had), then) in kills.chain(evictions).filter(|(_, then)| now.since(*then) < OLDEST_INCIDENT) {
            self.usage_of(&container, at.spec).add_oom(&pod.key.name, had, then.min(now), at.spec.policy(&container));
        }
    }

    pub fn own_recommendation(&self) -> Option<&[Recommendation]> {
        self.recommended.as_deref()
    }

    pub fn update(
        &mut self,
        at: &SizeContext,
        sizer: &Sizer,
        ban: Option<&str>,
        promised: &mut Promised,
        sizing: &mut Sizing,
        trace: &mut Trace,
    ) {
        let round = Round {
            view: at.view,
            spec: at.spec,
            sizer,
            pods: at.pods,
            replicas: at.replicas,
            is_surged: at.is_surged,
            eviction_ban: ban,
        };
        sizing.updates = self.updater.run(&round, promised, &mut sizing.conditions, trace);
    }

    /// It holds in every mode, and disturbs no pod, so none of the limits on updates applies.
    pub fn take_boosts_back(&self, at: &SizeContext, sizer: &Sizer, sizing: &mut Sizing) {
        let pods = at.pods.iter().filter(|pod| pod.is_active() && !self.updater.has_refused(pod));
        sizing.updates.extend(pods.filter_map(|pod| {
            let sized = sizer.boosts.taken_back(pod, at.view.now)?;
            let (key, uid, cause) = (pod.key.clone(), pod.uid.clone(), "its start-up boost is over");
            Some(Update { pod: key, uid, method: Method::Resize, sized, cause, replacement: None })
        }));
    }

    pub fn updated(&mut self, update: &Update, succeeded: bool, now: Time) {
        match (update.method, succeeded) {
            (Method::Evict, true) => self.updater.evicted(update, now),
            (Method::Resize, false) => self.updater.resize_refused(update),
            _ => {}
        }
    }

    /// The replacements of those of these pods that wait for a node.
    pub fn awaiting_nodes<'a>(&'a self, pods: &'a [&Pod]) -> impl Iterator<Item = Pod> {
        let waiting = self.updater.awaiting_nodes.iter();
        waiting.filter(|(uid, _)| pods.iter().any(|pod| pod.uid == *uid && pod.is_active())).map(|(_, pod)| pod.clone())
    }
}

/// Bounds the recommendations, and says in conditions what bound them.
pub(crate) fn sizer(
    at: &SizeContext,
    recommended: &[Recommendation],
    needs_fitting: bool,
    quotas: &QuotaRoom,
    conditions: &mut Conditions,
    trace: &mut Trace,
) -> Sizer {
    let mut recommended = recommended.to_vec();
    for recommendation in &mut recommended {
        bounds::apply_policy(recommendation, at.spec, |container, resource| {
            let is_joint = resource == keys::CPU && joint::counts_of(at).is_some();
            let Some(scaled_by) = bounds::scaled_by(at.peers, container, resource).filter(|_| !is_joint) else {
                return true;
            };
            let message = format!("{resource} is not sized, because {scaled_by} scales on its utilization");
            trace.step(|| format!("container {container}: {message}"));
            conditions.set(LEFT_TO_HORIZONTAL, true, "SameResource", message);
            false
        });
    }
    recommended.retain(|recommendation| !recommendation.target.is_empty());
    let cluster = at.view.cluster;
    let replica = next_replica(&at.autoscaler.target, at.measured, cluster);
    let cuts = replica.as_ref().filter(|pod| needs_fitting && !recommended.is_empty() && !pod.is_node_local());
    if let Some(cuts) = cuts.and_then(|pod| bounds::fit_to_nodes(&mut recommended, pod, at.view.capacity)) {
        trace.step(|| cuts.clone());
        conditions.set(CAPPED_BY_NODES, true, "NoNodeLargeEnough", cuts);
    }
    for own in &recommended {
        trace.step(|| format!("container {}, within its policy:", own.container));
        for (resource, target) in &own.target {
            trace.detail(|| describe_bounds(resource, *target, own.lower.get(resource), own.upper.get(resource)));
        }
    }
    let keeps_limits = |own: &Recommendation| at.spec.policy(&own.container).is_some_and(|policy| policy.keeps_limits);
    let targets = Targets {
        containers: recommended.iter().map(|own| (own.clone(), keeps_limits(own))).collect(),
        keeps_pod_limits: recommended.iter().any(keeps_limits),
        ranges: in_namespace(&cluster.limit_ranges, &at.autoscaler.id.key.namespace).cloned().collect(),
    };
    let is_on = at.spec.mode != UpdateMode::Off;
    Sizer {
        id: at.autoscaler.id.clone(),
        selector: at.selector.clone(),
        owners: at.owners.clone(),
        is_on,
        quick_oom: at.spec.quick_oom,
        boosts: Boosts::of(at, is_on.then_some(&targets), &targets.ranges),
        targets,
        quota: replica.map(|pod| quotas.headroom(&pod, cluster)).unwrap_or_default(),
    }
}

/// With little history the upper bound is at its cap, which stands for none.
fn describe_bounds(resource: &str, target: i64, lower: Option<&i64>, upper: Option<&i64>) -> String {
    let [target, lower] = [target, lower.copied().unwrap_or(0)].map(|amount| show_amount(resource, amount));
    let upper = upper.filter(|upper| **upper < recommender::LARGEST as i64);
    let upper = upper.map_or("up".into(), |upper| format!("to {}", show_amount(resource, *upper)));
    format!("{resource}: the target is {target}; a request from {lower} {upper} is tolerated")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_are_told_in_mebibytes_and_without_their_cap() {
        assert_eq!(
            describe_bounds(keys::MEMORY, 1_102_117_711, Some(&(250 << 20)), Some(&(2 << 30))),
            "memory: the target is 1051Mi; a request from 250Mi to 2Gi is tolerated"
        );
        assert_eq!(
            describe_bounds(keys::CPU, 1500, Some(&25), Some(&(recommender::LARGEST as i64))),
            "cpu: the target is 1500m; a request from 25m up is tolerated"
        );
    }
}
