//! How a decision accounts for itself: conditions for a status, and steps for `explain`.

use plimsoll_model::autoscaling::is_trouble;
use plimsoll_model::{format_amount, keys};

/// Writes an amount for a reader, so memory is rounded to the nearest mebibyte.
pub(crate) fn show_amount(resource: &str, amount: i64) -> String {
    const MI: i64 = 1 << 20;
    let is_rounded = resource == keys::MEMORY && amount >= MI;
    format_amount(resource, if is_rounded { amount.saturating_add(MI / 2) / MI * MI } else { amount })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub kind: &'static str,
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

/// At most one of each kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn set(&mut self, kind: &'static str, holds: bool, reason: &'static str, message: impl Into<String>) {
        let condition = Condition { kind, holds, reason, message: message.into() };
        match self.0.iter_mut().find(|own| own.kind == kind) {
            Some(own) => *own = condition,
            None => self.0.push(condition),
        }
    }

    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// The conditions that call for the user's attention.
    pub fn troubles(&self) -> impl Iterator<Item = &Condition> {
        self.iter().filter(|own| is_trouble(own.kind, own.holds, own.reason))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Condition> {
        self.0.iter()
    }
}

/// The arithmetic in words. It costs nothing while it is off.
#[derive(Debug, Default)]
pub(crate) struct Trace(Option<Vec<String>>);

impl Trace {
    pub fn new(on: bool) -> Self {
        Self(on.then(Vec::new))
    }

    pub fn step(&mut self, describe: impl FnOnce() -> String) {
        if let Some(steps) = &mut self.0 {
            steps.push(describe());
        }
    }

    /// A part of the last step.
    pub fn detail(&mut self, describe: impl FnOnce() -> String) {
        self.step(|| format!("  {}", describe()));
    }

    pub fn into_steps(self) -> Vec<String> {
        self.0.unwrap_or_default()
    }
}
