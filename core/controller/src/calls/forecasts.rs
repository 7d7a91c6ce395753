//! The ConfigMap that holds what forecasting has learned.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use plimsoll_model::autoscaling::{Id, LearnedLoad, ScalingKind};
use plimsoll_model::{Kind, ObjectKey};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::{Api, Collection, Failure};
use crate::names::FORECASTS_MAP;

/// The key carries the version of the format.
const KEY: &str = "loads.v1.json";

#[derive(Serialize, Deserialize)]
struct Entry {
    kind: String,
    key: ObjectKey,
    peak: f32,
    week: String,
    errors: Vec<f32>,
}

pub async fn read(api: &Api, namespace: &str) -> Result<Vec<(Id, LearnedLoad)>, Failure> {
    let map =
        api.find(&Collection::of(Kind::ConfigMap, Some(namespace)).object(FORECASTS_MAP)).await?.unwrap_or_default();
    Ok(unpack(map["data"][KEY].as_str().unwrap_or_default()))
}

pub async fn save(api: &Api, namespace: &str, loads: Vec<(Id, LearnedLoad)>) -> Result<(), Failure> {
    let maps = Collection::of(Kind::ConfigMap, Some(namespace));
    let map = json!({"metadata": {"name": FORECASTS_MAP}, "data": {KEY: pack(loads)?}});
    match api.replace(&maps.object(FORECASTS_MAP), &map).await {
        Err(Failure { code: Some(404), .. }) => api.create(&maps, &map).await.map(drop),
        result => result.map(drop),
    }
}

fn pack(loads: Vec<(Id, LearnedLoad)>) -> serde_json::Result<String> {
    let entry = |(Id { kind, key }, LearnedLoad { peak, week, errors })| Entry {
        kind: kind.as_str().into(),
        key,
        peak,
        week: BASE64_STANDARD.encode(week),
        errors,
    };
    serde_json::to_string(&Vec::from_iter(loads.into_iter().map(entry)))
}

/// Whatever cannot be read is left out, and is learned again.
fn unpack(text: &str) -> Vec<(Id, LearnedLoad)> {
    let load = |Entry { kind, key, peak, week, errors }| {
        let week = BASE64_STANDARD.decode(week).ok()?;
        Some((Id { kind: ScalingKind::named(&kind)?, key }, LearnedLoad { peak, week, errors }))
    };
    serde_json::from_str::<Vec<_>>(text).unwrap_or_default().into_iter().filter_map(load).collect()
}

#[cfg(test)]
mod tests {
    use plimsoll_objects::translate_scaling;
    use plimsoll_pod_scaler::Scaler;

    use super::*;

    fn restore(text: &str, scaler: &mut Scaler) {
        unpack(text).into_iter().for_each(|(id, learned)| scaler.restore_load(id, &learned));
    }

    fn stored_by(scaler: &Scaler) -> Option<String> {
        let loads: Vec<_> = scaler.learned_loads().map(|(id, learned)| (id.clone(), learned)).collect();
        (!loads.is_empty()).then(|| pack(loads).unwrap())
    }

    #[test]
    fn what_commit_1b0cc9b_stored_is_read_whole() {
        let map: serde_json::Value =
            include_str!("../../../../tests/samples/1b0cc9b/forecasts-config-map.json").parse().unwrap();
        let pod_scaler = include_str!("../../../../tests/samples/1b0cc9b/pod-scaler.json");
        let (stored, mut scaler) = (map["data"][KEY].as_str().unwrap(), Scaler::default());
        scaler.put(translate_scaling(ScalingKind::PodScaler, pod_scaler).1.unwrap());
        restore(stored, &mut scaler);
        assert_eq!(
            (map["metadata"]["name"].as_str(), stored_by(&scaler).as_deref()),
            (Some(FORECASTS_MAP), Some(stored))
        );
    }

    #[test]
    fn a_learned_load_is_stored_for_as_long_as_its_autoscaler_exists() {
        let hpa = json!({"metadata": {"name": "web"}, "spec": {"maxReplicas": 9, "scaleTargetRef": {"kind": "Deployment", "name": "web"}}});
        let (id, hpa) = translate_scaling(ScalingKind::Hpa, &hpa.to_string());
        let learned =
            LearnedLoad { peak: 254.0, week: (0..2016).map(|slot| slot as u8).collect(), errors: vec![1.5; 12] };
        let [mut first, mut second] = [(); 2].map(|()| Scaler::default());
        first.restore_load(id.clone(), &learned);
        assert_eq!(stored_by(&first), None);
        [&mut first, &mut second].into_iter().for_each(|scaler| scaler.put(hpa.clone().unwrap()));
        restore(&stored_by(&first).unwrap(), &mut second);
        assert_eq!(Vec::from_iter(second.learned_loads()), [(&id, learned)]);
    }
}
