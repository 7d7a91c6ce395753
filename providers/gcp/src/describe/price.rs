//! List prices. The catalogue prices a family's cores, its memory and each GPU, and names them only in prose.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{CloudError, Price};
use plimsoll_provider::PriceCache;

use super::hardware::Hardware;
use super::instance_template::InstanceTemplate;
use crate::api::Rest;

const LIFETIME: Duration = Duration::from_hours(24);

pub struct Prices(PriceCache<(), Arc<Rates>>);

/// The key is the region, the terms, and the part, such as `n2 core`.
pub struct Rates(BTreeMap<(String, Terms, String), f64>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Terms {
    OnDemand,
    Spot,
    Committed { years: u8 },
}

impl Prices {
    pub fn new(api: &Arc<Rest>) -> Self {
        let api = api.clone();
        Self(PriceCache::new(LIFETIME, move |()| download(api.clone())))
    }

    /// Licences and extended memory are billed in other ways, and are left to the estimate.
    pub fn of(&self, hardware: &Hardware, template: &InstanceTemplate) -> Option<Price> {
        let is_listed = !(template.is_windows || hardware.name.ends_with("-ext"));
        is_listed.then(|| self.0.get(&()))??.price(hardware, template.spot)
    }

    pub async fn rates(&self) -> Option<Arc<Rates>> {
        self.0.wait_for(()).await
    }
}

async fn download(api: Arc<Rest>) -> Result<Option<Arc<Rates>>, CloudError> {
    let mut rates = BTreeMap::new();
    let listed = api.skus(|sku| {
        if let Some(((terms, part), rate)) = part(&sku.description).zip(sku.hourly_rate()) {
            rates.extend(sku.service_regions.into_iter().map(|region| ((region, terms, part.clone()), rate)));
        }
    });
    listed.await?;
    Ok(Some(Arc::new(Rates(rates))))
}

impl Rates {
    pub fn price(&self, hardware: &Hardware, spot: bool) -> Option<Price> {
        let terms = if spot { Terms::Spot } else { Terms::OnDemand };
        let rate = |part: &str| self.0.get(&(hardware.region.clone(), terms, part.into())).copied();
        let family = listed_family(&hardware.name);
        let gpus = match &hardware.gpus {
            Some(gpus) => {
                gpus.count as f64 * rate(&format!("{} gpu", gpus.model.replace("tesla-", "").replace('-', " ")))?
            }
            None => 0.0,
        };
        // Of a shared core, only the share is billed.
        let share = if hardware.is_shared { hardware.mebibytes as f64 / 4096.0 } else { hardware.cores as f64 };
        let cores = share * rate(&format!("{family} core"))?;
        let memory = hardware.mebibytes as f64 / 1024.0 * rate(&format!("{family} ram"))?;
        Price::per_hour(cores + memory + gpus).filter(|price| price.0 > 0)
    }

    /// Returns the share that a commitment takes off the family's cores, to a tenth of a percent.
    pub fn discount(&self, region: &str, family: &str, years: u8) -> Option<f64> {
        let rate = |terms| self.0.get(&(region.into(), terms, format!("{} core", listed_family(family))));
        let share = 1.0 - rate(Terms::Committed { years })? / rate(Terms::OnDemand)?;
        Some((share * 1e3).round() / 1e3).filter(|share| (0.0..1.0).contains(share))
    }
}

/// Returns the catalogue's words for the family of a machine type.
fn listed_family(machine_type: &str) -> String {
    match machine_type.split('-').collect::<Vec<_>>()[..] {
        ["custom", ..] | ["n1", "custom", ..] => "custom".into(),
        [family, "custom", ..] => format!("{family} custom"),
        ["c2", ..] => "compute optimized".into(),
        ["m1", ..] => "memory-optimized".into(),
        ["m3", ..] => "m3 memory-optimized".into(),
        ["m4", "ultramem", "224"] => "m4ultramem224".into(),
        ref words => words.first().copied().unwrap_or_default().into(),
    }
}

/// Drops only words that never set two prices apart, so that sole tenancy and the like match no part.
fn part(description: &str) -> Option<(Terms, String)> {
    const FILLER: [&str; 10] =
        ["instance", "predefined", "amd", "arm", "tesla", "spot", "preemptible", "attached", "to", "vms"];
    let description = description.to_lowercase();
    let (terms, what) = match description.split_once(": ").filter(|(kind, _)| kind.starts_with("commitment")) {
        Some((_, rest)) => {
            let years = rest.rsplit_once(" for ")?.1.split_once(" year")?.0.parse().ok()?;
            let what = rest.split_once(" in ")?.0.trim_end_matches(" running");
            // The first commitments were for N1, and do not name it.
            (Terms::Committed { years }, if what == "cpu" { "n1 core".into() } else { what.replace(" cpu", " core") })
        }
        None => {
            let what = description.split_once(" running in ")?.0;
            (if what.contains("preemptible") { Terms::Spot } else { Terms::OnDemand }, what.to_owned())
        }
    };
    let words: Vec<_> = what.split_whitespace().filter(|word| !FILLER.contains(word)).collect();
    let is_part = words.len() <= 4 && matches!(words.last(), Some(&("core" | "ram" | "gpu")));
    is_part.then(|| (terms, words.join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_catalogues_words_lead_to_the_machine_type() {
        let (one, three) = (Terms::Committed { years: 1 }, Terms::Committed { years: 3 });
        let cases = [
            ("Commitment v1: Cpu in Americas for 1 Year", one, "n1"),
            ("Commitment v1: N2D AMD Cpu in Dallas for 3 Years", three, "n2d"),
            ("Commitment: Compute optimized Core running in Americas for 3 Year", three, "c2"),
            ("Commitment v1: M3 Memory-optimized Cpu in Americas for 1 Year", one, "m3"),
            ("Spot Preemptible C4A Arm Instance Core running in Americas", Terms::Spot, "c4a-standard-4"),
            ("M4Ultramem224 Instance Core running in Americas", Terms::OnDemand, "m4-ultramem-224"),
            ("M4 Instance Core running in Americas", Terms::OnDemand, "m4-ultramem-112"),
        ];
        for (description, terms, machine_type) in cases {
            assert_eq!(part(description), Some((terms, format!("{} core", listed_family(machine_type)))));
        }
    }
}
