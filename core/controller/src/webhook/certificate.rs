//! Makes and rotates the webhook's certificate.
//!
//! The leader keeps it in a Secret, which every replica serves from. The one before it stays trusted,
//! so a replica that has not yet seen a rotation goes on working.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use plimsoll_model::Time;
use serde_json::{Value, json};
use tracing::info;

use crate::api::{Api, Collection, Failure};
use crate::names::WEBHOOK_SECRET;

const LIFETIME: Duration = Duration::from_hours(90 * 24);
const RENEW_AFTER: Duration = Duration::from_hours(30 * 24);
const FIELDS: [&str; 5] = ["tls.crt", "tls.key", "previous.crt", "host", "issued"];

/// Certificates and keys are PEM.
#[derive(Clone, Default, PartialEq)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
    previous: String,
    host: String,
    issued: Time,
}

impl Identity {
    /// Returns the stored identity and its Secret's metadata.
    pub async fn read(api: &Api, namespace: &str) -> Result<Option<(Self, Value)>, Failure> {
        let Some(secret) = api.find(&Collection::typed::<Secret>(Some(namespace)).object(WEBHOOK_SECRET)).await? else {
            return Ok(None);
        };
        let text = |field| String::from_utf8(BASE64_STANDARD.decode(secret["data"][field].as_str()?).ok()?).ok();
        let [certificate, key, previous, host, issued] = FIELDS.map(|field| text(field).unwrap_or_default());
        let identity = Self { certificate, key, previous, host, issued: issued.parse().unwrap_or_default() };
        Ok(Some((identity, secret["metadata"].clone())))
    }

    /// Returns the next identity, if it is time for one.
    fn renewed(&self, host: &str, now: Time) -> Result<Option<Self>, rcgen::Error> {
        let is_whole = !self.certificate.is_empty() && rcgen::KeyPair::from_pem(&self.key).is_ok();
        if is_whole && self.host == host && now.since(self.issued) < RENEW_AFTER {
            return Ok(None);
        }
        let date = |time: Time| rcgen::date_time_ymd(1970, 1, 1) + time.since(Time(0));
        let (mut parameters, key) = (rcgen::CertificateParams::new([host.to_owned()])?, rcgen::KeyPair::generate()?);
        // The API server's clock may be behind ours.
        (parameters.not_before, parameters.not_after) = (date(now - Duration::from_hours(24)), date(now + LIFETIME));
        let (certificate, previous) = (parameters.self_signed(&key)?.pem(), self.certificate.clone());
        Ok(Some(Self { certificate, key: key.serialize_pem(), previous, host: host.into(), issued: now }))
    }

    fn to_secret(&self, metadata: &Value) -> Value {
        let values = [&self.certificate, &self.key, &self.previous, &self.host, &self.issued.to_string()];
        let data = Value::from_iter(FIELDS.into_iter().zip(values.map(|text| BASE64_STANDARD.encode(text))));
        json!({"metadata": metadata, "type": "kubernetes.io/tls", "data": data})
    }
}

/// Renews the certificate if it is time, and returns those that the API server should trust.
pub async fn trusted(api: &Api, namespace: &str, host: &str) -> Result<String, Failure> {
    let stored = Identity::read(api, namespace).await?;
    let mut identity = stored.as_ref().map(|(identity, _)| identity.clone()).unwrap_or_default();
    if let Some(renewed) = identity.renewed(host, jiff::Timestamp::now().into()).map_err(Failure::unanswered)? {
        let secrets = Collection::typed::<Secret>(Some(namespace));
        match stored {
            Some((_, metadata)) => api.replace(&secrets.object(WEBHOOK_SECRET), &renewed.to_secret(&metadata)).await?,
            None => api.create(&secrets, &renewed.to_secret(&json!({"name": WEBHOOK_SECRET}))).await?,
        };
        info!("The webhook has a new certificate for {host}");
        identity = renewed;
    }
    Ok(identity.certificate + &identity.previous)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_replaced_when_it_is_old_damaged_or_for_another_host() {
        let now = Time::from_seconds(1_800_000_000);
        let first = Identity::default().renewed("a.svc", now).unwrap().unwrap();
        assert!(first.renewed("a.svc", now + RENEW_AFTER / 2).unwrap().is_none());
        let damaged = Identity { key: "lost".into(), ..first.clone() };
        for (old, host, at) in
            [(&first, "a.svc", now + RENEW_AFTER), (&first, "127.0.0.1", now), (&damaged, "a.svc", now)]
        {
            let new = old.renewed(host, at).unwrap().unwrap();
            assert!(new.previous == first.certificate && new.key != first.key);
        }
    }
}
