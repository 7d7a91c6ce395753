//! The account's Savings Plans, and their rates.

use plimsoll_model::{CloudError, Price};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Signed;
use super::errors::endless;

const MOST_PAGES: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavingsPlan {
    pub savings_plan_id: String,
    pub savings_plan_type: String,
    /// Money by the hour.
    pub commitment: String,
    pub region: Option<String>,
    pub ec2_instance_family: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rate {
    rate: String,
    /// An ordinary instance's is like `EU-BoxUsage:m5.large`.
    usage_type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    #[serde(alias = "savingsPlans", alias = "searchResults")]
    entries: Option<Vec<T>>,
    next_token: Option<String>,
}

impl Signed {
    pub async fn savings_plans(&self) -> Result<Vec<SavingsPlan>, CloudError> {
        self.all_pages("DescribeSavingsPlans", json!({"states": ["active"]})).await
    }

    /// Returns what each of the region's types costs with Linux under the plan.
    pub async fn savings_plan_rates(&self, plan: &str) -> Result<Vec<(String, Price)>, CloudError> {
        let terms = [
            ("region", self.region()),
            ("productType", "EC2"),
            ("productDescription", "Linux/UNIX"),
            ("tenancy", "shared"),
        ];
        let filters = terms.map(|(name, value)| json!({"name": name, "values": [value]}));
        let rates =
            self.all_pages("DescribeSavingsPlanRates", json!({"savingsPlanId": plan, "filters": filters})).await?;
        let rate = |it: Rate| Some((it.usage_type.split_once("BoxUsage:")?.1.into(), it.rate.parse().ok()?));
        Ok(rates.into_iter().filter_map(rate).collect())
    }

    async fn all_pages<T: DeserializeOwned>(&self, operation: &str, mut body: Value) -> Result<Vec<T>, CloudError> {
        let url = format!("{}/{operation}", self.savings_plans.url.as_str().trim_end_matches('/'));
        let mut all = Vec::new();
        body["maxResults"] = 1000.into();
        for _ in 0..MOST_PAGES {
            let request = http::Request::post(&url).header("content-type", "application/json");
            let parse = |text: &str| serde_json::from_str::<Page<T>>(text);
            let page = self.send(&self.savings_plans, operation, request, body.to_string(), parse).await?;
            all.extend(page.entries.unwrap_or_default());
            match page.next_token.filter(|next| !next.is_empty()) {
                Some(next) => body["nextToken"] = next.into(),
                None => return Ok(all),
            }
        }
        Err(endless(&format!("savingsplans:{operation}")))
    }
}
