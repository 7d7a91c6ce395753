//! All that can be launched like one group.

mod cache;
mod images;
mod node;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_model::{
    CapacityType, CloudError, InstanceType, InterruptionRate, Labels, Name, OfferingKey, Price, TypeOffering, keys,
};

pub use self::cache::Catalogues;
use self::images::Images;
use self::node::{PodLimit, describe};
use super::source::Source;
use crate::api::{self, Subnet};

pub struct Catalogue {
    pub source: Arc<Source>,
    pub arch: &'static str,
    pub types: Arc<Vec<InstanceType>>,
    /// The id of each type's image.
    pub images: BTreeMap<Name, Name>,
    /// Each zone's subnet with the most free addresses.
    pub subnets: BTreeMap<Name, Subnet>,
    pub reserved: Reserved,
    /// Why it does without some prices, rates or reservations.
    pub unread: Vec<CloudError>,
}

/// The capacity reservations that the cluster may use, and how many nodes it can have in them.
pub type Reserved = BTreeMap<OfferingKey, (Vec<String>, u32)>;

/// What the region sells. Prices that cannot be read are empty.
struct Market<'a> {
    region: &'a str,
    types: &'a [api::InstanceType],
    zones: &'a BTreeSet<(String, String)>,
    on_demand: &'a BTreeMap<String, Price>,
    spot: &'a BTreeMap<(String, String), Price>,
    rates: &'a BTreeMap<String, InterruptionRate>,
}

impl Catalogue {
    fn new(
        source: Arc<Source>,
        images: &Images,
        mut subnets: Vec<Subnet>,
        reserved: Reserved,
        market: &Market,
    ) -> Self {
        subnets.sort_by(|a, b| {
            (a.available_ip_address_count, &a.subnet_id).cmp(&(b.available_ip_address_count, &b.subnet_id))
        });
        let subnets: BTreeMap<Name, _> =
            subnets.into_iter().map(|it| (it.availability_zone.as_str().into(), it)).collect();
        // Offerings share their labels, which thousands of them have alike.
        let places: Vec<_> =
            subnets.iter().map(|(zone, subnet)| (zone, labels(subnet, "ON_DEMAND"), labels(subnet, "SPOT"))).collect();
        let own_types: Vec<_> = market.types.iter().filter(|found| source.types.contains(&found.name)).collect();
        let limit = PodLimit::of(&source, &own_types);

        let (mut types, mut ids) = (Vec::new(), BTreeMap::new());
        for found in market.types.iter().filter(|found| suits(found, &source)) {
            let Some(image) = images.for_type(found, &source, &own_types) else { continue };
            let Some(mut described) = describe(found, &source, image, limit, market.region) else { continue };
            for (zone, steady, spot) in &places {
                described.offerings.extend(market.offerings(found, zone, [steady, spot], &reserved));
            }
            if !described.offerings.is_empty() {
                ids.insert(described.name.clone(), image.id.as_str().into());
                types.push(described);
            }
        }
        Self { source, arch: images.own.arch, types: types.into(), images: ids, subnets, reserved, unread: Vec::new() }
    }

    pub fn warnings(&self) -> Vec<String> {
        let special = self.source.template.special.map(|setting| {
            format!("the copied group's launch template has {setting}, so only that group's own types are offered")
        });
        self.unread.iter().map(|error| error.message.clone()).chain(special).collect()
    }

    pub fn free_addresses(&self) -> BTreeMap<Name, u32> {
        let with_ipv4 = self.subnets.iter().filter(|(_, subnet)| !subnet.ipv6_native);
        with_ipv4.map(|(zone, subnet)| (zone.clone(), subnet.available_ip_address_count)).collect()
    }
}

impl Market<'_> {
    fn offerings(
        &self,
        found: &api::InstanceType,
        zone: &Name,
        [steady, spot]: [&Labels; 2],
        reserved: &Reserved,
    ) -> Vec<TypeOffering> {
        let pool = (found.name.clone(), zone.to_string());
        let offering = |capacity_type, price: Option<&Price>, labels: &Labels| TypeOffering {
            zone: zone.clone(),
            capacity_type,
            price: price.copied(),
            labels: labels.clone(),
            ..Default::default()
        };
        // Among real prices, an estimate could make a rare and dear type look like a bargain.
        let (listed, current) = (self.on_demand.get(&found.name), self.spot.get(&pool));
        let (mut offerings, is_here) = (Vec::new(), self.zones.contains(&pool));
        if is_here && found.sold_on_demand && (listed.is_some() || self.on_demand.is_empty()) {
            offerings.push(offering(CapacityType::OnDemand, listed, steady));
        }
        if is_here && found.sold_as_spot && (current.is_some() || self.spot.is_empty()) {
            let interruptions = self.rates.get(&found.name).copied();
            offerings.push(TypeOffering { interruptions, ..offering(CapacityType::Spot, current, spot) });
        }
        let key =
            OfferingKey { instance_type: pool.0.into(), zone: zone.clone(), capacity_type: CapacityType::Reserved };
        if let Some((_, available)) = reserved.get(&key) {
            offerings.push(TypeOffering {
                available: Some(*available),
                ..offering(key.capacity_type, Some(&Price(0)), steady)
            });
        }
        offerings
    }
}

fn suits(found: &api::InstanceType, source: &Source) -> bool {
    // AL2023 needs a newer processor than the first Graviton.
    let is_too_old = source.user_data.is_al2023() && found.family() == "a1";
    let takes_settings = source.template.special.is_none() || source.types.contains(&found.name);
    takes_settings && !is_too_old && (found.can_optimize_ebs || !source.template.ebs_optimized)
}

fn labels(subnet: &Subnet, terms: &str) -> Labels {
    let labels = [
        (keys::LEGACY_ZONE, subnet.availability_zone.as_str()),
        ("topology.ebs.csi.aws.com/zone", &subnet.availability_zone),
        ("topology.k8s.aws/zone-id", &subnet.availability_zone_id),
        ("eks.amazonaws.com/capacityType", terms),
    ];
    labels.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}
