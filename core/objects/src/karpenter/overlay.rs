//! A NodeOverlay that is a plain discount, as a commitment.

use plimsoll_model::{BadValue, CapacityType, Commitment, Name, Selector, Warning, keys};

use super::requirements::normalised;
use super::views::{OverlaySpec, OverlayView};
use super::{OVERLAY, Translation, warning};
use crate::json::{At, Problem, Result};
use crate::translate::requirements;
use crate::{Document, InputError};

impl Translation {
    pub(super) fn add_overlay(&mut self, document: &Document) -> std::result::Result<(), InputError> {
        let (spec, mut notes) = (document.parse::<OverlayView>()?.spec, Vec::new());
        let commitment = spec.commitment(&document.key.name, &mut notes).at("spec");
        self.commitments.extend(commitment.map_err(|problem| document.error(problem))?);
        self.differences.extend(notes.into_iter().map(|note| warning(document, note)));
        self.list_unread(document);
        Ok(())
    }

    pub(super) fn warn_of_overlaps(&mut self) {
        for (at, own) in self.commitments.iter().enumerate() {
            if let Some(other) = self.commitments.iter().take(at).find(|other| may_overlap(own, other)) {
                let message =
                    format!("where {} covers a node too, the larger discount wins, not the weight", other.name);
                self.differences.push(Warning { object: format!("{OVERLAY}/{}", own.name), message });
            }
        }
    }
}

fn may_overlap(one: &Commitment, other: &Commitment) -> bool {
    !one.requirements.0.iter().any(|a| other.requirements.0.iter().any(|b| a.contradicts(b) || b.contradicts(a)))
}

impl OverlaySpec<'_> {
    fn commitment(&self, name: &Name, notes: &mut Vec<&str>) -> Result<Option<Commitment>> {
        let requirements = Selector(normalised(requirements(&self.requirements)?.0).collect());
        if !self.capacity.is_empty() {
            notes.push("spec.capacity has no equivalent, so no node is bought for a pod that requests it");
        }
        if !self.price.is_empty() {
            notes.push("spec.price has no equivalent, so list prices apply; a Commitment can state a discount");
        }
        let Some(adjustment) = self.price_adjustment.stated() else { return Ok(None) };
        let number = adjustment.strip_suffix('%').unwrap_or(adjustment).parse::<f64>().ok().filter(|it| it.is_finite());
        let bad = || Problem::new("priceAdjustment", BadValue::new(adjustment, "a change such as -15% or +0.1"));
        let percent = -number.ok_or_else(bad)?;
        if !(adjustment.ends_with('%') && percent > 0.0 && percent < 100.0) {
            notes.push(
                "spec.priceAdjustment has no equivalent unless it is a percentage off, below 100; list prices apply",
            );
            return Ok(None);
        }
        let covers = |terms: CapacityType| {
            let mut tests = requirements.0.iter().filter(|it| it.key == keys::KARPENTER_CAPACITY_TYPE);
            tests.all(|test| test.operator.accepts(Some(&terms.as_str().into())))
        };
        if covers(CapacityType::Spot) || !covers(CapacityType::OnDemand) {
            notes.push("its discount applies to on-demand nodes only");
        }
        let (is_of_use, discount) = (covers(CapacityType::OnDemand), percent / 100.0);
        Ok(is_of_use.then(|| Commitment { name: name.clone(), requirements, discount, amount: None }))
    }
}
