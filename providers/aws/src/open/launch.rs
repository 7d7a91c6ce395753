//! From an order to a fleet, and from EC2's answer to what became of the order.

use std::hash::Hasher;
use std::time::Duration;

use plimsoll_model::{
    CloudError, CloudErrorKind, FailureScope, InstanceType, LaunchFailure, Name, OpenSpec, Order, keys,
};
use plimsoll_provider::{rejected, uncertain};

use super::catalogue::Catalogue;
use super::members::Member;
use super::recent::Outcome;
use super::tags;
use crate::api::{Fleet, Refusal, Signed, fleet_failure};
use crate::user_data::Registration;

/// The pauses before each attempt at one call.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(500), Duration::from_secs(2)];

/// Tokens hold for the whole account and region, where another cluster may give an order the same number.
pub fn client_token(cluster: &str, group: &Name, order: &Order) -> String {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(format!("{cluster} {group} {}", order.offering).as_bytes());
    format!("plimsoll-{:016x}-{}", hasher.finish(), order.token)
}

pub fn fleet<'a>(
    catalogue: &'a Catalogue,
    cluster: &str,
    (group, spec): (&Name, &OpenSpec),
    order: &'a Order,
) -> Result<Fleet<'a>, CloudError> {
    let (key, source) = (&order.offering, &catalogue.source);
    let unknown = || rejected(format!("{key} is not among the offerings of {group}"));
    let (of_type, offering) = InstanceType::find(catalogue.types.iter(), key).ok_or_else(unknown)?;
    let reservations: Option<Vec<_>> =
        catalogue.reserved.get(key).map(|(ids, _)| ids.iter().map(String::as_str).collect());
    if reservations.as_ref().is_some_and(Vec::is_empty) {
        return Err(unknown());
    }
    let (node, kubelet) = (spec.node(group, of_type, offering), &source.user_data.kubelet);
    let max_pods =
        Some(node.allocatable.get(keys::PODS)).filter(|_| kubelet.max_pods.is_some() || !kubelet.has_pod_formula);
    let registration = Registration::new(node.labels, node.taints.iter().chain(&spec.startup_taints), max_pods)?;
    let token = client_token(cluster, group, order);
    let mut tags = source.tags.clone();
    tags.extend(tags::own(cluster, group, key.capacity_type, &source.digest()));
    tags.insert(tags::ORDER.into(), token.clone());
    Ok(Fleet {
        token,
        template: &source.template,
        offering: key,
        count: order.count,
        minimum: order.minimum,
        image: catalogue.images.get(&key.instance_type).ok_or_else(unknown)?,
        subnet: &catalogue.subnets.get(&key.zone).ok_or_else(unknown)?.subnet_id,
        user_data: source.user_data.render(&registration)?,
        reservations: reservations.unwrap_or_default(),
        tags,
    })
}

/// An error means that EC2 refused the call itself, and so made nothing.
pub async fn send(api: &Signed, group: &Name, fleet: &Fleet<'_>) -> Result<Outcome, CloudError> {
    let (mut doubt, mut refusal) = (None, uncertain("the fleet was not sent"));
    for pause in PAUSES {
        tokio::time::sleep(pause).await;
        let Refusal { code, error } = match api.create_fleet(fleet).await {
            Ok((ids, failure)) => {
                let made = ids.iter().map(|id| Member::launched(id, group, fleet.offering)).collect();
                let is_in_doubt = failure.is_none() && ids.len() < fleet.count as usize;
                let silent = || {
                    is_in_doubt.then(|| of_group(uncertain("ec2:CreateFleet left out instances and gave no reason")))
                };
                return Ok(Outcome { made, failure: failure.or_else(silent), is_in_doubt });
            }
            Err(refusal) => refusal,
        };
        let failure = fleet_failure(&code, &error.message);
        let is_shortage = matches!(failure.error.kind, CloudErrorKind::StockOut | CloudErrorKind::Quota);
        match error.kind {
            _ if is_shortage && doubt.is_none() => {
                return Ok(Outcome { made: Vec::new(), failure: Some(failure), is_in_doubt: false });
            }
            // An earlier process has sent this order, to another subnet or from an older template.
            _ if code == "IdempotentParameterMismatch" => {
                doubt = Some(uncertain(error.message));
                break;
            }
            CloudErrorKind::Uncertain => doubt = Some(error),
            CloudErrorKind::Throttled(_) => refusal = error,
            _ => {
                refusal = error;
                break;
            }
        }
    }
    // A refusal of a repeat says nothing about the call whose answer was lost.
    doubt.map(|error| Outcome { made: Vec::new(), failure: Some(of_group(error)), is_in_doubt: true }).ok_or(refusal)
}

fn of_group(error: CloudError) -> LaunchFailure {
    LaunchFailure { error, scope: FailureScope::Group }
}

/// Returns the outcome of an order that was refused beside others that were not.
pub fn refused(error: CloudError) -> Outcome {
    let scope = if error.kind == CloudErrorKind::Rejected { FailureScope::Offering } else { FailureScope::Group };
    Outcome { made: Vec::new(), failure: Some(LaunchFailure { error, scope }), is_in_doubt: false }
}
