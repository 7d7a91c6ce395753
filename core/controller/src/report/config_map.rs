//! Keeps the status in the status ConfigMap current, and reads back what it says.

use std::time::Duration;

use plimsoll_model::{ObjectKey, Time};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Reports;
use super::status_text::{DOUBT, StatusText, go_time};
use crate::ownership::other_autoscalers::OtherAutoscaler;
use crate::status_map::{LAST_UPDATED, SIGNATURE, STATUS_KEY, StatusMap};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);

/// Why the Plimsoll that is writing this ConfigMap's status removes nothing, if it is in doubt.
pub fn reported_doubt(key: &ObjectKey, map: &Value, now: Time) -> Option<String> {
    OtherAutoscaler::writer_of(key, map, now).filter(|writer| writer.is_plimsoll)?;
    let status: Value = serde_saphyr::from_str(map["data"][STATUS_KEY].as_str()?).ok()?;
    Some(status["message"].as_str()?.split_once(DOUBT)?.1.to_owned())
}

/// Rewrites the status after each loop. A live Cluster Autoscaler's is left as it is, because it is the only sign of it.
pub async fn keep_current(status_map: &StatusMap, reports: &Reports) {
    let (mut views, mut text) = (reports.view.subscribe(), StatusText::default());
    loop {
        let (view, now) = (views.borrow_and_update().clone(), jiff::Timestamp::now().into());
        let status = format!("{SIGNATURE}{}", text.render(&view.status, now));
        let edit = |map: &mut Value| {
            if OtherAutoscaler::writer_of(&status_map.key, map, now).is_none_or(|writer| writer.is_plimsoll) {
                map["data"][STATUS_KEY] = json!(status);
                map["metadata"]["annotations"][LAST_UPDATED] = json!(go_time(now));
            }
        };
        status_map.write(edit).await.ok();
        sleep(SHORTEST_PAUSE).await;
        views.changed().await.ok();
    }
}
