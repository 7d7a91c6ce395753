//! The Retail Prices API, which takes no credentials.

use std::collections::BTreeMap;

use plimsoll_model::{CloudError, Price};
use plimsoll_provider::{root_cause, uncertain};
use reqwest::Url;
use serde::Deserialize;

use super::MOST_PAGES;
use super::errors::endless;

pub struct Retail {
    client: reqwest::Client,
    url: Url,
}

pub type PriceList = BTreeMap<Offer, Price>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Offer {
    /// It is in lower case.
    pub size: String,
    pub is_spot: bool,
    pub is_windows: bool,
}

/// A page holds a thousand meters, and a region has ten thousand or so.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    items: Vec<Meter>,
    next_page_link: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meter {
    retail_price: f64,
    arm_sku_name: String,
    sku_name: String,
    product_name: String,
    unit_of_measure: String,
    effective_start_date: String,
}

impl Retail {
    pub fn new(mut url: Url) -> Result<Self, CloudError> {
        url.set_path("/api/retail/prices");
        Ok(Self { client: super::transport::client()?, url })
    }

    pub async fn prices(&self, location: &str) -> Result<PriceList, CloudError> {
        let location = location.replace('\'', "''");
        let filter = format!(
            "serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq '{location}'"
        );
        let (mut request, mut meters) = (self.client.get(self.url.clone()).query(&[("$filter", filter)]), Vec::new());
        for _ in 0..MOST_PAGES {
            let page = async { request.send().await?.error_for_status()?.json::<Page>().await }.await;
            let page =
                page.map_err(|error| uncertain(format!("{} gave no prices ({})", self.url, root_cause(&error))))?;
            meters.extend(page.items);
            let Some(link) = page.next_page_link.filter(|link| !link.is_empty()) else {
                // Of two meters for one offer, the newer wins.
                meters.sort_by(|a, b| a.effective_start_date.cmp(&b.effective_start_date));
                return Ok(meters.iter().filter_map(Meter::offer).collect());
            };
            let link = Url::parse(&link).ok().filter(|link| link.origin() == self.url.origin());
            request = self.client.get(link.ok_or_else(|| uncertain(format!("a link leads away from {}", self.url)))?);
        }
        Err(endless())
    }
}

impl Meter {
    fn offer(&self) -> Option<(Offer, Price)> {
        let is_offer = self.unit_of_measure == "1 Hour"
            && !self.sku_name.ends_with("Low Priority")
            && !self.product_name.replace(' ', "").contains("CloudServices");
        let (is_spot, is_windows) = (self.sku_name.ends_with("Spot"), self.product_name.ends_with("Windows"));
        let price = Price::per_hour(self.retail_price).filter(|price| is_offer && price.0 > 0)?;
        Some((Offer { size: self.arm_sku_name.to_lowercase(), is_spot, is_windows }, price))
    }
}
