//! Random choices. Each cluster leans on some features and leaves others out, so that one rule often decides alone.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fastrand::Rng;
use serde_json::Value;

pub struct Random {
    rng: Rng,
    rates: BTreeMap<&'static str, u8>,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), rates: BTreeMap::new() }
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    /// True at a rate that is drawn once for each feature.
    pub fn uses(&mut self, feature: &'static str) -> bool {
        let drawn = self.pick([0, 5, 10, 20, 45]);
        let rate = *self.rates.entry(feature).or_insert(drawn);
        self.chance(rate)
    }

    pub fn never_use(&mut self, feature: &'static str) {
        self.rates.insert(feature, 0);
    }

    pub fn may_use(&self, feature: &'static str) -> bool {
        self.rates.get(feature) != Some(&0)
    }

    pub fn number(&mut self, range: RangeInclusive<usize>) -> usize {
        self.rng.usize(range)
    }

    pub fn pick<T, I: IntoIterator<Item = T, IntoIter: ExactSizeIterator>>(&mut self, choices: I) -> T {
        self.rng.choice(choices).unwrap()
    }

    /// One or two of the choices.
    pub fn some<'a>(&mut self, choices: &[&'a str]) -> Vec<&'a str> {
        let mut choices = choices.to_vec();
        self.rng.shuffle(&mut choices);
        choices.truncate(self.number(1..=2));
        choices
    }

    /// A list of one item, or less often of two.
    pub fn few(&mut self, mut item: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.pick([1, 1, 2])).map(|_| item(self)).collect()
    }

    /// Sets the field now and then.
    pub fn maybe<T: Into<Value> + Clone>(&mut self, percent: u8, object: &mut Value, field: &str, choices: &[T]) {
        if self.chance(percent) {
            object[field] = self.pick(choices).clone().into();
        }
    }
}
