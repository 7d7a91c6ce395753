//! Which CPU request makes a load cheapest, once the count has followed it.

use plimsoll_model::autoscaling::Horizontal;
use plimsoll_model::{Pod, Price, Resources};

use super::Joint;
use crate::vertical::SizeContext;
use crate::vertical::need::WORTHWHILE_CHANGE;

/// Nothing smaller is chosen, in millicores.
const SMALLEST: i64 = 50;
const PEAK_PERCENTILE: f64 = 0.999;
/// A size is kept on easier terms than it is chosen, so that a load at the edge moves nothing to and fro. One minute's
/// burst weighs more than `TO_KEEP` allows at first, and more than `TO_CHOOSE` allows for two weeks.
const TO_CHOOSE: Margins = Margins { room_to_grow: 1.25, overload: 1e-5 };
const TO_KEEP: Margins = Margins { room_to_grow: 1.05, overload: 1e-4 };

#[derive(Clone, Copy)]
struct Margins {
    /// What `maxReplicas` must carry, as a multiple of the peak.
    room_to_grow: f64,
    /// For how much more of the time than at the written size bursts may overload the least count.
    overload: f64,
}

pub(super) struct Choice {
    pub utilization: f64,
    /// The bounds of the count.
    min: f64,
    max: f64,
    /// Each load with its share of the time, and likewise those that came as bursts.
    loads: Vec<(f64, f64)>,
    bursts: Vec<(f64, f64)>,
    peak: f64,
    /// The pod's CPU as its template has it, and how much of that is not sized.
    written: i64,
    fixed: i64,
    /// The template's memory, since what is recommended of it may depend on the count.
    memory: i64,
    /// The free CPU of the middle one of the nodes that can be bought.
    room: Option<i64>,
}

impl Choice {
    pub fn new(
        joint: &Joint,
        (counts, utilization): (&Horizontal, f64),
        replica: &Pod,
        (written, fixed): (i64, i64),
        at: &SizeContext,
    ) -> Self {
        let all: f64 = joint.load.buckets(at.view.now).map(|(_, weight)| weight).sum();
        let [loads, bursts] = [&joint.load, &joint.bursts]
            .map(|own| own.buckets(at.view.now).map(|(load, weight)| (load, weight / all)).collect());
        let mut rooms: Vec<_> =
            at.view.capacity.rooms(replica).iter().map(|room| room.cpu).filter(|cpu| *cpu > 0).collect();
        rooms.sort();
        Self {
            utilization,
            min: counts.min.max(1).into(),
            max: counts.max.max(1).into(),
            loads,
            bursts,
            peak: joint.load.percentile(PEAK_PERCENTILE).unwrap_or(0.0),
            written,
            fixed,
            memory: replica.spec.requests.memory,
            room: rooms.get(rooms.len() / 2).copied(),
        }
    }

    /// Keeps `present` unless it has become too small, or another size is a tenth cheaper. None is above both the
    /// written size and `most`.
    pub fn best(&self, present: i64, most: i64) -> i64 {
        let most = most.max(self.written);
        let sound = self.candidates().filter(|size| *size <= most && self.carries(*size, TO_CHOOSE));
        match sound.min_by(|a, b| self.cost(*a).total_cmp(&self.cost(*b))) {
            Some(best) if self.cost(best) <= self.cost(present) * (1.0 - WORTHWHILE_CHANGE) => best,
            _ if self.carries(present, TO_KEEP) => present,
            Some(best) => best,
            None if most as f64 >= present as f64 * (1.0 + WORTHWHILE_CHANGE) => most,
            None => present,
        }
    }

    /// The sizes that fill a node exactly, in steps of about a tenth where they are small, and the written one.
    fn candidates(&self) -> impl Iterator<Item = i64> {
        let whole = self.room.unwrap_or(self.written.saturating_mul(16));
        let parts = std::iter::successors(Some(2i64), |parts| parts.checked_add((parts / 10).max(1)));
        parts.map(move |parts| whole / parts).take_while(|size| *size >= self.fixed + SMALLEST).chain([self.written])
    }

    fn carries(&self, size: i64, margins: Margins) -> bool {
        let overloaded = |size: i64| {
            self.bursts.iter().filter(|(load, _)| *load > self.min * size as f64).map(|(_, share)| share).sum::<f64>()
        };
        self.peak * margins.room_to_grow <= self.utilization * self.max * size as f64
            && overloaded(size) <= overloaded(self.written) + margins.overload
    }

    /// What the pods cost on average, each with its share of the CPU that pods of this size strand on a node.
    fn cost(&self, size: i64) -> f64 {
        let size = size.max(1);
        let count = |load: f64| (load / (self.utilization * size as f64)).ceil().max(self.min).min(self.max);
        let taken = self.room.map_or(size, |room| (room / (room / size).max(1)).max(size));
        let price = Price::estimate(&Resources::new(taken, self.memory)).amount();
        price * self.loads.iter().map(|(load, share)| count(*load) * share).sum::<f64>()
    }
}
