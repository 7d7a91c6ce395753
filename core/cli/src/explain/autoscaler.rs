//! `plimsoll explain hpa/NAME`, `podscaler/NAME` and `vpa/NAME`: the arithmetic, step by step.

use std::io::Write;

use anyhow::Result;
use plimsoll_model::autoscaling::{HpaMode, Id, PodSettings, ScalingKind, ScalingObject, VpaMode};

use super::{check_namesakes, not_found};
use crate::output::{Out, Safe, counted};
use crate::plan::Evaluation;

/// Turns the kind on, if the flags leave it off, and returns what to say about that.
pub fn turn_on(kind: ScalingKind, settings: &mut PodSettings) -> Option<&'static str> {
    if kind == ScalingKind::Hpa && settings.hpa == HpaMode::Off {
        settings.hpa = HpaMode::Observe;
        Some("This is what --hpa=observe would do.")
    } else if kind == ScalingKind::Vpa && settings.vpa == VpaMode::Off {
        settings.vpa = VpaMode::Apply;
        Some("This is what --vpa=apply would do.")
    } else {
        None
    }
}

pub fn explain(out: &mut Out, evaluation: &Evaluation, id: &Id) -> Result<()> {
    let input = &evaluation.inputs.pods;
    let decisions = input.decide(&evaluation.inputs.cluster, &evaluation.inventory, Some(id));
    let verdict = decisions.verdicts.iter().find(|own| own.id == *id);
    let sizing = decisions.sizings.iter().find(|own| own.id == *id);
    if verdict.is_none() && sizing.is_none() {
        // The caller prints the warning, which has the cause.
        if evaluation.inputs.warnings.iter().any(|warning| warning.object == id.to_string()) {
            return Ok(out.heading(format!("{id} is ignored, because its spec is invalid."))?);
        }
        let known = input.objects.iter().filter_map(|object| match object {
            ScalingObject::Autoscaler(own) if own.id.kind == id.kind => Some(&own.id.key),
            _ => None,
        });
        check_namesakes(id.kind.as_str(), &id.key, known.clone())?;
        let known: Vec<_> = known.map(ToString::to_string).collect();
        return Err(not_found(id.kind.as_str(), &id.key.to_string(), known.iter().map(String::as_str)));
    }
    let steps = |out: &mut Out, steps: &[String]| steps.iter().try_for_each(|step| writeln!(out, "  {}", Safe(step)));
    if let Some(verdict) = verdict {
        let (target, replicas) = (&verdict.target, counted(verdict.desired as usize, "replica"));
        out.heading(match verdict.current {
            same if same == verdict.desired => format!("{id} leaves {target} as it is."),
            current => format!("{id} takes {target} from {current} to {replicas}."),
        })?;
        steps(out, &verdict.steps)?;
        writeln!(out, "This is one sync alone. A running autoscaler also heeds its recent proposals.")?;
    }
    if let Some(sizing) = sizing {
        out.heading(match sizing.updates.len() {
            0 => format!("{id} gives no running pod a new size now."),
            count => format!("{id} gives {} a new size now.", counted(count, "running pod")),
        })?;
        steps(out, &sizing.steps)?;
    }
    Ok(())
}
