//! The one place that puts a price on nodes, moves, evictions and waiting.

mod floor;
mod lifetimes;
mod outlook;
mod premiums;
mod split;

use std::time::Duration;

pub use floor::{Floor, Load};
pub use lifetimes::{Lifetimes, Stay, TopOwner, top_owner};
pub use outlook::Outlook;
use outlook::{HORIZON, Prospect};
use plimsoll_model::{CapacityType, Offering, Pod, PodSpec, Price, Resources, Settings, keys};
pub use split::{CostSplit, Share};

use crate::ids::OfferingId;
use crate::state::{PlannedNode, PlannedOffering};
use crate::{Move, PlanInput};

/// The shares of a price that are put down to CPU, with the rest for memory.
const SPLITS: [f64; 7] = [0.0, 0.3, 0.5, 0.65, 0.8, 0.9, 1.0];
const BYTES_PER_MILLICORE: f64 = (4u64 << 30) as f64 / 1000.0;
/// A free offering is taken to cost this much in a search, so that it is not bought without end.
const LEAST_PRICE: f64 = 1e-6;
/// Pods that have just been moved are moved again only for this many times the least saving.
const REPEAT_MOVE_FACTOR: f64 = 5.0;
/// A saving is counted on for at most this many hours.
pub const LONGEST_SAVING: f64 = 7.0 * 24.0;
/// An interruption comes at the cloud's time and heeds no budget, so it is taken to cost as much as this many evictions.
const EVICTIONS_PER_INTERRUPTION: f64 = 30.0;
/// A pod's wait for a new node is taken to cost as much as this many hours of the cheapest core, with its memory.
const CORE_HOURS_PER_WAIT: f64 = 8.0;
const HOURS_IN_A_MONTH: f64 = 730.0;
/// Average pods should fill a node with this share of its limit on pods, since some nodes get smaller ones.
const POD_LIMIT_MARGIN: f64 = 0.8;
/// The largest types win by the little that they save on DaemonSets, so this is enough to pass them over.
const MOST_FOR_POD_LIMIT: f64 = 0.03;
/// What is prepaid is taken to cost this share of its price, so that it is used first and still not wasted.
const PREPAID_SHARE: f64 = 1e-3;

/// Returns the price by which the offering is compared with others, unless a commitment pays for it.
pub fn price_in_search(offering: &Offering, settings: &Settings) -> Price {
    offering.price.times(markup(offering, settings))
}

fn markup(offering: &Offering, settings: &Settings) -> f64 {
    if offering.capacity_type == CapacityType::Reserved {
        return PREPAID_SHARE;
    }
    let hours_lost = EVICTIONS_PER_INTERRUPTION * hours(settings.scale_down.eviction_cost);
    1.0 + offering.interruptions.monthly() * hours_lost / HOURS_IN_A_MONTH
}

fn hours(time: Duration) -> f64 {
    time.as_secs_f64() / 3600.0
}

/// Prices for a unit of CPU and of memory at which no offering is worth more than it costs.
type UnitPrices = [[f64; 2]; SPLITS.len()];

fn unit_prices<'o, 'a: 'o>(
    offerings: impl Iterator<Item = (&'o PlannedOffering<'a>, &'o Price)> + Clone,
) -> UnitPrices {
    SPLITS.map(|split| {
        let weights = [split, (1.0 - split) / BYTES_PER_MILLICORE];
        let rates = offerings.clone().map(|(own, price)| {
            let size = weights[0] * own.room[0] as f64 + weights[1] * own.room[1] as f64;
            price.0 as f64 / size.max(f64::MIN_POSITIVE)
        });
        let rate = rates.reduce(f64::min).filter(|rate| rate.is_finite()).unwrap_or(0.0);
        weights.map(|weight| weight * rate)
    })
}

fn least_cost(unit_prices: &UnitPrices, [cpu, memory]: [f64; 2]) -> Price {
    Price(unit_prices.iter().map(|rates| rates[0] * cpu + rates[1] * memory).fold(0.0, f64::max) as i64)
}

pub struct CostModel {
    /// What each offering is taken to cost: with the risk of interruption, and next to nothing if it is prepaid.
    prices: Vec<Price>,
    /// What each offering's running nodes are taken to cost, for each unit that is billed.
    markups: Vec<f64>,
    unit_prices: UnitPrices,
    /// The least that a core with its memory costs by the hour.
    core_hour: Price,
    /// The CPU and memory that each offering has for workloads.
    rooms: Vec<[f64; 2]>,
    cheapest: Price,
    min_saving: f64,
    /// It is empty without an [`Outlook`].
    prospects: Vec<Prospect>,
    /// `--eviction-cost`, in hours.
    eviction_cost: f64,
    /// How long each offering's nodes are still paid for once they are empty.
    unneeded_hours: Vec<f64>,
}

impl CostModel {
    pub fn new(offerings: &[PlannedOffering], input: &PlanInput) -> Self {
        let price = |own: &PlannedOffering| match own.prepaid_by {
            Some(_) => own.offering.price.times(PREPAID_SHARE),
            None => price_in_search(own.offering, input.settings),
        };
        let prices: Vec<_> = offerings.iter().map(price).collect();
        let priced = || offerings.iter().zip(&prices).filter(|(own, _)| own.has_template());
        // What is prepaid or free would make a wait cost nothing, and the cores beside a GPU would make it dear.
        let has_gpus = |own: &PlannedOffering| own.offering.template.as_ref().is_some_and(|node| node.gpus() > 0);
        let plain = priced().filter(|(own, price)| floor::sets_prices(own) && **price > Price(0) && !has_gpus(own));
        let core_hour = match least_cost(&unit_prices(plain), [1000.0, 1000.0 * BYTES_PER_MILLICORE]) {
            Price(0) => Price::estimate(&Resources::default().with(keys::CPU, 1000).with(keys::MEMORY, 4 << 30)),
            price => price,
        };
        let rooms = offerings.iter().map(|own| [own.room[0] as f64, own.room[1] as f64]).collect();
        let (settings, known) = (&input.settings.scale_down, &input.history.outlook.prospects);
        let prospect = |own: &PlannedOffering| known.get(&own.offering.name).copied().unwrap_or_default();
        Self {
            cheapest: priced().map(|(_, price)| *price).min().unwrap_or_default(),
            markups: offerings.iter().map(|own| markup(own.offering, input.settings)).collect(),
            unit_prices: unit_prices(priced()),
            core_hour,
            prices,
            rooms,
            min_saving: settings.min_saving,
            prospects: offerings.iter().take_while(|_| !known.is_empty()).map(prospect).collect(),
            eviction_cost: hours(settings.eviction_cost),
            unneeded_hours: offerings.iter().map(|own| hours(own.group.settings.unneeded_time)).collect(),
        }
    }

    pub fn expects_growth(&self) -> bool {
        !self.prospects.is_empty()
    }

    /// Returns what the room that a purchase leaves on a new node is worth by the hour.
    pub fn worth_of_room(&self, offering: OfferingId, free: [f64; 3]) -> f64 {
        self.prospects.get(offering.index()).map_or(0.0, |prospect| prospect.worth_of_room(free))
    }

    /// Returns the hourly saving that repays the evictions from a node. A saving lasts only until the pods would have
    /// gone by themselves: the pool's pods on the whole, or all of the node's own if that is sooner. Where nothing is
    /// known of other pods, the node's own are taken to be average.
    pub fn of_evictions(&self, offering: OfferingId, weight: f64, stay: Option<&Stay>) -> f64 {
        let (worth, turnover) = match self.prospects.get(offering.index()).filter(|own| own.turnover > 0.0) {
            Some(prospect) => (weight * prospect.mean_pod, prospect.turnover),
            None => (weight.min(1.0) * self.of_launch(offering).amount(), 0.0),
        };
        worth * self.eviction_cost * turnover.max(1.0 / stay.map_or(LONGEST_SAVING, |own| own.hours))
    }

    /// Returns what it is worth by the hour that so many fewer pods wait for a new node in an hour.
    pub fn of_waits(&self, per_hour: f64) -> f64 {
        per_hour * CORE_HOURS_PER_WAIT * self.core_hour.amount()
    }

    /// Returns what a new node costs over the horizon. It is paid for until its last pod has gone, and each of these
    /// stays for so many hours or else throughout.
    pub fn over_horizon(&self, offering: OfferingId, stays: impl Iterator<Item = Option<f64>>) -> f64 {
        let paid_for = stays.map(|stay| stay.map_or(HORIZON, |stay| stay + self.unneeded_hours[offering]));
        self.in_search(offering) * paid_for.fold(0.0, f64::max).min(HORIZON)
    }

    pub fn of_launch(&self, offering: OfferingId) -> Price {
        self.prices[offering]
    }

    /// Returns what would be saved without the node, in the terms of [`Self::of_launch`].
    pub fn of_keeping(&self, node: &PlannedNode) -> Price {
        let markup = node.offering.map_or(1.0, |offering| self.markups[offering]);
        if markup < 1.0 { Price(0) } else { node.price.times(markup) }
    }

    /// Returns whether the node costs nothing only because a reservation or a commitment pays for it.
    pub fn is_prepaid(&self, node: &PlannedNode) -> bool {
        let is_reserved = |own: OfferingId| self.markups[own] < 1.0;
        node.offering.is_some_and(|own| is_reserved(own) || (node.price == Price(0) && self.prices[own] > Price(0)))
    }

    pub fn of_launches(&self, offerings: impl IntoIterator<Item = OfferingId>) -> Price {
        offerings.into_iter().map(|offering| self.of_launch(offering)).sum()
    }

    /// Returns the price that packing minimises, which is above zero.
    pub fn in_search(&self, offering: OfferingId) -> f64 {
        let price = self.of_launch(offering).amount().max(LEAST_PRICE);
        price * (1.0 + self.prospects.get(offering.index()).map_or(0.0, |own| own.markup_for_size(price)))
    }

    /// Returns the least that new nodes with this much CPU and memory could cost. It rules most replacements out
    /// without packing them.
    pub fn lower_bound(&self, wanted: [f64; 2]) -> Price {
        least_cost(&self.unit_prices, wanted)
    }

    /// Returns the same for purchases that include a node of this offering.
    pub fn lower_bound_with(&self, offering: OfferingId, wanted: [f64; 2]) -> Price {
        let rest = [0, 1].map(|at| (wanted[at] - self.rooms[offering][at]).max(0.0));
        let least = if rest == [0.0; 2] { Price(0) } else { self.cheapest };
        self.of_launch(offering) + self.lower_bound(rest).max(least)
    }

    /// Returns the share of the old nodes' cost that a replacement must save, if this share of its pods has just
    /// been moved.
    pub fn least_saving(&self, just_moved: f64) -> f64 {
        self.min_saving * (1.0 + (REPEAT_MOVE_FACTOR - 1.0) * just_moved)
    }
}

/// Large pods can fill a node that average ones cannot, because of its limit on pods. In time it gets average ones, so it
/// is taken to cost a little more. `room` is in CPU, memory and pods.
pub fn markup_for_pod_limit(room: &[i64], mean_pod: [f64; 2]) -> f64 {
    let fillable = |at: usize| (POD_LIMIT_MARGIN * room[2] as f64 * mean_pod[at]).max(1.0);
    ((room[0] as f64 / fillable(0)).min(room[1] as f64 / fillable(1)) - 1.0).clamp(0.0, MOST_FOR_POD_LIMIT)
}

pub fn cpu_and_memory<'p>(specs: impl Iterator<Item = &'p PodSpec>) -> [f64; 2] {
    specs.fold([0.0; 2], |[cpu, memory], spec| [cpu + spec.requests.cpu as f64, memory + spec.requests.memory as f64])
}

/// Returns what evicting the pod weighs: one, and more for a higher priority.
pub fn of_eviction(pod: &Pod) -> f64 {
    1.0 + f64::from(pod.spec.priority).abs().ln_1p().copysign(pod.spec.priority.into()) / 25.0
}

impl Move {
    /// Returns how much the move adds to the hourly bill. A saving is negative.
    pub fn cost_per_hour(&self) -> Price {
        self.launch.iter().map(|new| new.price).sum::<Price>() - self.remove.iter().map(|old| old.price).sum()
    }
}
