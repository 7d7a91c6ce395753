//! Devices in the order in which the allocator tries them, with each request's verdicts on them.

use std::sync::{Arc, Mutex, PoisonError};

use plimsoll_device_selectors::{all_match, matches};
use plimsoll_model::{
    Counter, Device, DeviceCapacity, DeviceClass, DevicePool, DeviceRequest, DeviceTaintRule, Name, PoolTemplate,
    Shared, Taint, qualified,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Catalog;

/// An amount for each of a device's capacities, in their order.
pub(crate) type Amounts = SmallVec<[i64; 2]>;

/// The devices of one node, or those that are attached over a network.
#[derive(Default)]
pub(crate) struct Pools {
    pub slots: Vec<Slot>,
    /// What each counter has.
    pub counters: Vec<i64>,
    fits: Mutex<FxHashMap<Shared<DeviceRequest>, Arc<[Fit]>>>,
}

#[derive(Clone)]
pub(crate) struct Slot {
    pub device: Shared<Device>,
    pub taints: Vec<Taint>,
    /// The counters that it consumes, and how much of each.
    pub draws: Vec<(usize, i64)>,
    /// The partitions of one counter set have the same number.
    pub counter_set: Option<usize>,
    /// Its pool lacks a slice, or lists some device twice.
    pub is_in_flux: bool,
    /// Nothing is allocated from its pool.
    pub is_withheld: bool,
    pub binds_to_node: bool,
}

/// How well a device suits a request, whoever holds it. Later is nearer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    /// The class's selectors are numbered first, and then the request's.
    Refused {
        selector: usize,
    },
    Error {
        selector: usize,
    },
    NoCapacity,
    Tainted {
        taint: usize,
    },
    Yes,
}

impl Pools {
    pub fn add_published(&mut self, pool: &DevicePool, catalog: &Catalog) {
        let mut names = FxHashSet::default();
        let is_valid = pool.devices().all(|own| names.insert(&own.name));
        let is_in_flux = !is_valid || !pool.is_complete();
        let is_withheld = !is_valid || (is_in_flux && !catalog.has_first_allocator());
        let counters: Vec<_> = pool.counters().collect();
        for own in pool.devices() {
            let taints =
                own.taints.iter().cloned().chain(catalog.taints_of(&own.device, Some((pool.pool_name(), &own.name))));
            self.slots.push(Slot {
                taints: taints.collect(),
                is_in_flux,
                is_withheld,
                binds_to_node: own.binds_to_node,
                ..self.slot(&own.device, &counters)
            });
        }
        self.counters.extend(counters.iter().map(|counter| counter.amount));
    }

    pub fn add_promised(&mut self, pool: &PoolTemplate, catalog: &Catalog) {
        let counters: Vec<_> = pool.counters.iter().collect();
        for (device, count) in &pool.devices {
            let slot = Slot { taints: catalog.taints_of(device, None).collect(), ..self.slot(device, &counters) };
            self.slots.extend(std::iter::repeat_n(slot, *count as usize));
        }
        self.counters.extend(counters.iter().map(|counter| counter.amount));
    }

    /// Returns a copy in which these drivers' devices keep their numbers, and are never allocated.
    pub fn withholding(&self, is_withheld: impl Fn(&Name) -> bool) -> Self {
        let mut slots = self.slots.clone();
        for slot in slots.iter_mut().filter(|slot| is_withheld(&slot.device.driver)) {
            (slot.is_withheld, slot.is_in_flux) = (true, false);
        }
        Self { slots, counters: self.counters.clone(), fits: Mutex::default() }
    }

    /// `counters` are its pool's, which are yet to be added.
    fn slot(&self, device: &Shared<Device>, counters: &[&Counter]) -> Slot {
        let find =
            |test: &dyn Fn(&Counter) -> bool| Some(self.counters.len() + counters.iter().position(|it| test(it))?);
        let draw = |own: &Counter| Some((find(&|it| it.set == own.set && it.name == own.name)?, own.amount));
        Slot {
            device: device.clone(),
            taints: Vec::new(),
            draws: device.consumes.iter().filter_map(draw).collect(),
            counter_set: device.consumes.first().and_then(|own| find(&|it| it.set == own.set)),
            is_in_flux: false,
            is_withheld: false,
            binds_to_node: false,
        }
    }

    /// Returns the request's verdict on each device.
    pub fn fits(&self, request: &Shared<DeviceRequest>, catalog: &Catalog) -> Arc<[Fit]> {
        let judge = || self.slots.iter().map(|slot| slot.fit(request, catalog)).collect();
        let mut fits = self.fits.lock().unwrap_or_else(PoisonError::into_inner);
        fits.entry(request.clone()).or_insert_with(judge).clone()
    }
}

impl Slot {
    fn fit(&self, request: &DeviceRequest, catalog: &Catalog) -> Fit {
        for (selector, expression) in catalog.selectors_of(request).enumerate() {
            match matches(expression, &self.device) {
                Ok(true) => {}
                Ok(false) => return Fit::Refused { selector },
                Err(_) => return Fit::Error { selector },
            }
        }
        if consumption(request, &self.device).is_none() {
            return Fit::NoCapacity;
        }
        let is_tolerated = |taint: &Taint| request.tolerations.iter().any(|own| own.tolerates(taint));
        self.taints.iter().position(|taint| !is_tolerated(taint)).map_or(Fit::Yes, |taint| Fit::Tainted { taint })
    }
}

/// Returns what the request would take of the device, or `None` if the device could never give it.
pub(crate) fn consumption(request: &DeviceRequest, device: &Device) -> Option<Amounts> {
    let asked: SmallVec<[_; 2]> =
        request.capacity.iter().map(|(name, amount)| (qualified(&device.driver, name), *amount)).collect();
    asked.iter().all(|(name, _)| device.capacity.contains_key(name)).then_some(())?;
    let amount = |(name, capacity): (&Name, &DeviceCapacity)| {
        let asked = asked.iter().find(|(own, _)| own == name).map(|(_, amount)| *amount);
        rounded(asked, capacity).filter(|amount| *amount <= capacity.value)
    };
    device.capacity.iter().map(amount).collect()
}

fn rounded(asked: Option<i64>, DeviceCapacity { value, policy }: &DeviceCapacity) -> Option<i64> {
    let Some(policy) = policy else { return Some(asked.unwrap_or(*value)) };
    match (asked, policy.min) {
        (None, _) => Some(policy.default.unwrap_or(*value)),
        (Some(asked), Some(min)) => {
            let (above, step) = (asked.saturating_sub(min).max(0), policy.step.unwrap_or(1).max(1));
            let amount = asked.max(min).saturating_add((step - above % step) % step);
            policy.max.is_none_or(|max| amount <= max).then_some(amount)
        }
        (Some(asked), None) if policy.values.is_empty() => Some(asked),
        (Some(asked), None) => policy.values.iter().copied().find(|valid| *valid >= asked),
    }
}

impl Catalog {
    /// `name` is the device's pool and its own name, which a new node's devices do not have yet.
    fn taints_of(&self, device: &Shared<Device>, name: Option<(&Name, &Name)>) -> impl Iterator<Item = Taint> {
        let (pool, name) = name.unzip();
        let selects = move |rule: &&DeviceTaintRule| {
            let stated = [(&rule.driver, Some(&device.driver)), (&rule.pool, pool), (&rule.device, name)];
            let is_in = |class: &DeviceClass| all_match(&class.selectors, device) == Ok(true);
            stated.iter().all(|(stated, own)| stated.is_none() || stated.as_ref() == *own)
                && rule.class.as_ref().is_none_or(|class| self.classes.get(class).is_some_and(is_in))
                && all_match(&rule.selectors, device) == Ok(true)
        };
        self.taint_rules.iter().filter(selects).filter_map(|rule| rule.taint.clone())
    }
}
