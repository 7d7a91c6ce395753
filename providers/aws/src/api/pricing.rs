//! On-demand prices from the Price List API, and spot prices from EC2.

use std::collections::BTreeMap;
use std::time::SystemTime;

use aws_sdk_autoscaling::primitives::{DateTime, DateTimeFormat};
use plimsoll_model::{CloudError, Price};
use plimsoll_provider::retry_once;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Signed;
use super::errors::endless;
use super::query::{Query, elements};

/// Regions of other partitions, which the public price list does not serve or which bill in another currency.
const UNLISTED_REGIONS: [&str; 4] = ["cn-", "us-gov-", "us-iso", "eusc-"];
const MOST_PAGES: usize = 200;

pub fn has_prices(region: &str) -> bool {
    !UNLISTED_REGIONS.iter().any(|prefix| region.starts_with(prefix))
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Reply {
    /// Each product is a JSON document of its own.
    #[serde(default)]
    price_list: Vec<String>,
    next_token: Option<String>,
}

impl Reply {
    fn prices(&self) -> impl Iterator<Item = (String, Price)> {
        self.price_list.iter().filter_map(|product| {
            let product: Value = serde_json::from_str(product).ok()?;
            let name = product.pointer("/product/attributes/instanceType").and_then(Value::as_str);
            Some((name.unwrap_or_default().into(), hourly_price(&product)?))
        })
    }
}

elements! {
    SpotPrice { instance_type: String, availability_zone: String, spot_price: String, timestamp: String }
}

impl Signed {
    pub async fn on_demand_price(&self, instance_type: &str, windows: bool) -> Result<Option<Price>, CloudError> {
        Ok(self.products(Some(instance_type), windows, None).await?.prices().map(|(_, price)| price).max())
    }

    /// Returns the price of every type with Linux.
    pub async fn on_demand_prices(&self) -> Result<BTreeMap<String, Price>, CloudError> {
        let (mut prices, mut token) = (BTreeMap::<String, Price>::new(), None::<String>);
        for _ in 0..MOST_PAGES {
            let page = retry_once(|| self.products(None, false, token.as_deref())).await?;
            for (name, price) in page.prices() {
                prices.entry(name).and_modify(|known| *known = price.max(*known)).or_insert(price);
            }
            token = page.next_token.filter(|next| !next.is_empty());
            if token.is_none() {
                return Ok(prices);
            }
        }
        Err(endless("pricing:GetProducts"))
    }

    async fn products(&self, of_type: Option<&str>, windows: bool, token: Option<&str>) -> Result<Reply, CloudError> {
        let terms = [
            ("regionCode", self.region()),
            // The operation stands for the system and its licence: plain Linux, or Windows with its licence included.
            ("operation", if windows { "RunInstances:0002" } else { "RunInstances" }),
            ("tenancy", "Shared"),
            ("capacitystatus", "Used"),
        ];
        let terms = of_type.map(|name| ("instanceType", name)).into_iter().chain(terms);
        let filters = terms.map(|(field, value)| json!({"Type": "TERM_MATCH", "Field": field, "Value": value}));
        let mut body = json!({"ServiceCode": "AmazonEC2", "Filters": filters.collect::<Value>(), "MaxResults": 100});
        if let Some(token) = token {
            body["NextToken"] = token.into();
        }
        self.json(&self.pricing, ("1.1", "AWSPriceListService.GetProducts"), body).await
    }

    pub async fn spot_price(&self, of_type: &str, zone: &str, windows: bool) -> Result<Option<Price>, CloudError> {
        let query = spot_query(windows).list("InstanceType", [of_type]).with("AvailabilityZone", zone);
        Ok(self.latest_spot_prices(query).await?.next_back().map(|(_, price)| price))
    }

    /// Returns the price of every type with Linux, by the type and the zone.
    pub async fn spot_prices(&self) -> Result<BTreeMap<(String, String), Price>, CloudError> {
        Ok(self.latest_spot_prices(spot_query(false).with("MaxResults", 1000)).await?.collect())
    }

    /// The newest come last.
    async fn latest_spot_prices(
        &self,
        query: Query,
    ) -> Result<impl DoubleEndedIterator<Item = ((String, String), Price)>, CloudError> {
        let mut history = self.describe::<SpotPrice>(query).await?;
        history.sort_by(|a, b| a.timestamp.cmp(&b.timestamp));
        let price = |it: SpotPrice| Some(((it.instance_type, it.availability_zone), it.spot_price.parse().ok()?));
        Ok(history.into_iter().filter_map(price))
    }
}

fn spot_query(windows: bool) -> Query {
    let now = DateTime::from_secs(DateTime::from(SystemTime::now()).secs());
    Query::new("DescribeSpotPriceHistory")
        .list("ProductDescription", [if windows { "Windows" } else { "Linux/UNIX" }])
        .with("StartTime", now.fmt(DateTimeFormat::DateTime).unwrap_or_default())
}

/// Capacity blocks are listed beside the real offer, at zero.
fn hourly_price(product: &Value) -> Option<Price> {
    let offers = product.pointer("/terms/OnDemand")?.as_object()?.values();
    let rates = offers.filter_map(|offer| offer.get("priceDimensions")?.as_object()).flat_map(|rates| rates.values());
    let prices = rates.filter_map(|rate| rate.pointer("/pricePerUnit/USD")?.as_str()?.parse::<Price>().ok());
    prices.filter(|price| price.0 > 0).max()
}
