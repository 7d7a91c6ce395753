//! `withReplicas`: the CPU request of pods whose count follows their CPU utilization.
//!
//! The size is worked out from the CPU that all the pods use together, which neither the count nor the size changes.
//! So the count follows the size, and the size never follows the count.

mod choice;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use plimsoll_model::autoscaling::{Checkpoint, Horizontal, PastUsage, Recommendation, ScalingKind};
use plimsoll_model::{Container, Name, Pod, Time, format_amount, keys};

use self::choice::Choice;
use super::SizeContext;
use super::histogram::Histogram;
use super::need::{WORTHWHILE_CHANGE, cpu_of};
use super::recommender::FIRST_CPU_BUCKET;
use crate::predict::next_replica;
use crate::report::Trace;

/// The names of the two checkpoints, which no container can have.
const LOAD: &str = "*load";
const BURSTS: &str = "*bursts";
/// A busy day still weighs a third after a week.
const HALF_LIFE_DAYS: i64 = 4;
const LEARNING_MINUTES: u64 = 24 * 60;
const BETWEEN_SHRINKS: Duration = Duration::from_hours(6);
const BETWEEN_GROWTHS: Duration = Duration::from_hours(1);
const LARGEST_GROWTH: f64 = 1.25;
/// The utilization that the count tolerates, and a little more, as a share of its target.
const ABOVE_TOLERANCE: f64 = 1.15;

#[derive(Debug)]
pub(super) struct Joint {
    /// The millicores of all pods together, weighted by minutes.
    load: Histogram,
    /// Those of the loads that came faster than the count could have followed.
    bursts: Histogram,
    minutes: u64,
    /// The loads of the last stabilisation window, for which the count still stands.
    recent: VecDeque<(Time, i64)>,
    /// What one pod is to request now, since when, and where that is heading. The time is stored as the checkpoints'
    /// first sample, so that restarts do not put the next step off.
    size: Option<i64>,
    pub since: Option<Time>,
    goal: Option<i64>,
}

/// The spec and its utilization as a fraction, if the autoscaler sizes CPU and alone sets the count.
pub(super) fn counts_of<'a>(at: &SizeContext<'a>) -> Option<(&'a Horizontal, f64)> {
    let is_alone = at.peers.iter().all(|peer| peer.id == at.autoscaler.id || peer.horizontal.is_none());
    let is_joint = at.spec.with_replicas && at.autoscaler.id.kind == ScalingKind::PodScaler && is_alone;
    let spec = at.autoscaler.horizontal.as_ref().filter(|_| is_joint)?;
    Some((spec, spec.cpu_utilization()? as f64 / 100.0))
}

pub(super) fn is_own(checkpoint: &Checkpoint) -> bool {
    [LOAD, BURSTS].contains(&checkpoint.container.as_str())
}

/// What the count divides a pod's usage by.
fn pod_cpu(pod: &Pod) -> i64 {
    pod.resources
        .pod_requests
        .get(&keys::CPU.into())
        .copied()
        .unwrap_or_else(|| pod.resources.running().map(cpu_of).sum())
}

impl Joint {
    pub fn resume(checkpoints: &[&Checkpoint]) -> Self {
        let [load, bursts] = [LOAD, BURSTS].map(|name| checkpoints.iter().find(|own| own.container == name));
        let histogram = |saved: Option<&&Checkpoint>| {
            let saved = saved.map(|own| own.cpu.clone()).unwrap_or_default();
            Histogram::load(FIRST_CPU_BUCKET, &saved).with_half_life_of(HALF_LIFE_DAYS)
        };
        let minutes = load.map_or(0, |own| own.samples);
        Self {
            load: histogram(load),
            bursts: histogram(bursts),
            minutes,
            recent: VecDeque::new(),
            size: None,
            since: load.and_then(|own| own.first_sample),
            goal: None,
        }
    }

    pub fn checkpoints(&self, now: Time) -> impl Iterator<Item = Checkpoint> {
        [(LOAD, &self.load), (BURSTS, &self.bursts)].into_iter().filter(|_| self.minutes > 0).map(move |(name, own)| {
            Checkpoint {
                container: name.into(),
                updated: Some(now),
                first_sample: self.since,
                samples: self.minutes,
                cpu: own.save(),
                ..Checkpoint::default()
            }
        })
    }

    /// Such points are too far apart to show a burst, so the day of learning is still to come.
    pub fn add_past(&mut self, past: &[PastUsage]) {
        let mut totals = BTreeMap::<_, i64>::new();
        for own in past {
            for (at, cpu) in &own.cpu {
                let total = totals.entry((*at, own.minutes)).or_default();
                *total = total.saturating_add(*cpu);
            }
        }
        totals.into_iter().for_each(|((at, minutes), total)| self.load.add(total as f64, minutes.into(), at));
    }

    fn add(&mut self, total: i64, utilization: f64, at: &SizeContext) {
        let now = at.view.now;
        self.recent.retain(|(then, _)| {
            *then <= now && now.since(*then) <= at.settings.downscale_window.max(2 * at.settings.vertical_interval)
        });
        let minutes = (at.settings.vertical_interval.as_secs_f64() / 60.0).max(f64::MIN_POSITIVE);
        if self
            .recent
            .iter()
            .map(|(_, load)| *load)
            .max()
            .is_some_and(|before| total as f64 > before as f64 / utilization)
        {
            self.bursts.add(total as f64, minutes, now);
        }
        self.load.add(total as f64, minutes, now);
        let is_new_minute = self.recent.back().is_none_or(|(then, _)| then.seconds() / 60 != now.seconds() / 60);
        self.minutes = self.minutes.saturating_add(u64::from(is_new_minute) * (minutes as u64).max(1));
        self.recent.push_back((now, total));
    }

    /// Replaces the CPU in the recommendations. `total` is this round's usage, if every Ready pod has a sample.
    pub fn recommend(
        &mut self,
        total: Option<i64>,
        at: &SizeContext,
        all: &mut Vec<Recommendation>,
        trace: &mut Trace,
    ) {
        let Some((counts, utilization)) = counts_of(at) else { return };
        total.into_iter().for_each(|total| self.add(total, utilization, at));
        let cpu = Name::from(keys::CPU);
        for own in all.iter_mut() {
            [&mut own.target, &mut own.lower, &mut own.upper, &mut own.uncapped]
                .into_iter()
                .for_each(|own| _ = own.remove(&cpu));
        }
        let Some(replica) = next_replica(&at.autoscaler.target, at.measured, at.view.cluster) else { return };
        // A container that was injected has no request in a template to start from.
        let template = at.autoscaler.target.workload(at.view.cluster).map(|own| &own.template.resources.containers);
        let is_sized = |own: &&Container| {
            at.spec.controls(&own.name, &cpu) && template.is_none_or(|all| all.iter().any(|it| it.name == own.name))
        };
        let (sized, others): (Vec<_>, Vec<_>) = replica.resources.running().partition(is_sized);
        let (written, fixed) = (pod_cpu(&replica), others.into_iter().map(cpu_of).sum::<i64>());
        // Containers with no request have equal parts of what the others leave of a pod-level one.
        let sharing = sized.iter().filter(|own| cpu_of(own) == 0).count() as f64;
        let part = |own: &Container| {
            replica.resources.reserved_for(own, &cpu) as f64 / if cpu_of(own) == 0 { sharing } else { 1.0 }
        };
        let parts: f64 = sized.iter().map(|own| part(own)).sum();
        if parts == 0.0 {
            return;
        }
        let stored =
            || at.spec.recommended.iter().filter_map(|own| own.uncapped.get(&cpu)).copied().reduce(i64::saturating_add);
        let size = *self.size.get_or_insert_with(|| stored().map_or(written, |sized| sized.saturating_add(fixed)));
        let since = *self.since.insert(self.since.map_or(at.view.now, |since| since.min(at.view.now)));
        if let Some(total) = total.filter(|_| at.view.now.since(since) >= BETWEEN_GROWTHS) {
            let choice = Choice::new(self, (counts, utilization), &replica, (written, fixed), at);
            self.step(&choice, (size, since), total, at);
        }
        let size = self.size.unwrap_or(size);
        trace.step(|| {
            let [size, goal] = [size, self.goal.unwrap_or(size)].map(|own| format_amount(keys::CPU, own));
            format!(
                "by {} minutes of all pods' load, a pod is to have {size} of cpu, on the way to {goal}",
                self.minutes
            )
        });
        let factor = (size - fixed) as f64 / parts;
        for container in sized.into_iter().filter(|own| part(own) > 0.0) {
            if all.iter().all(|own| own.container != container.name) {
                all.push(Recommendation { container: container.name.clone(), ..Recommendation::default() });
            }
            let Some(own) = all.iter_mut().find(|own| own.container == container.name) else { continue };
            for amounts in [&mut own.target, &mut own.lower, &mut own.upper, &mut own.uncapped] {
                amounts.insert(cpu.clone(), ((part(container) * factor).round() as i64).max(1));
            }
        }
    }

    fn step(&mut self, choice: &Choice, (size, since): (i64, Time), total: i64, at: &SizeContext) {
        let (now, live) = (at.view.now, Vec::from_iter(at.pods.iter().filter(|pod| pod.is_active())));
        // Steps that could not be applied must not pile up, to be taken all at once later.
        let has_size = |pod: &&&Pod| (pod_cpu(pod) - size).abs() as f64 <= size as f64 * WORTHWHILE_CHANGE;
        if live.is_empty() || !live.iter().all(has_size) {
            return;
        }
        // A process may be unable to use more cores. Its utilization would then fall, and the count with it.
        let proven = total as f64 / live.len() as f64 / (choice.utilization * ABOVE_TOLERANCE);
        let goal = *self.goal.insert(choice.best(self.goal.unwrap_or(size), size.max(proven as i64)));
        let may_shrink = self.minutes >= LEARNING_MINUTES && now.since(since) >= BETWEEN_SHRINKS;
        // Until the count has followed a step down, the pods that there are must carry the load.
        let least = if may_shrink { (choice.utilization * ABOVE_TOLERANCE).clamp(0.75, 0.95) } else { 1.0 };
        let next = goal.clamp((size as f64 * least) as i64, (size as f64 * LARGEST_GROWTH) as i64);
        if next != size {
            (self.size, self.since) = (Some(next), Some(now));
        }
    }
}
