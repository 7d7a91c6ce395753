//! A real Prometheus on loopback.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::{Process, free_port, wait_until};

/// Stores samples in the OpenMetrics format where [`start_prometheus`] finds them.
pub fn backfill(dir: &Path, samples: String) {
    std::fs::write(dir.join("history"), samples + "# EOF\n").unwrap();
    // The file is read once for each block, so the blocks are long.
    let arguments = ["tsdb", "create-blocks-from", "--max-block-duration=500h", "openmetrics", "history", "prometheus"];
    let output = Command::new("promtool").current_dir(dir).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// With its data in `dir/prometheus`. Returns the flag that points Plimsoll at it.
pub async fn start_prometheus(dir: &Path, targets: &[String]) -> (Process, String) {
    let scraping = json!([{"job_name": "test", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}]);
    std::fs::write(dir.join("prometheus.yaml"), json!({"scrape_configs": scraping}).to_string()).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let flags =
        ["--config.file=prometheus.yaml", "--storage.tsdb.path=prometheus", &format!("--web.listen-address={address}")];
    let process = Process::spawn(Command::new("prometheus").current_dir(dir).args(flags));
    wait_until("Prometheus is ready", async || process.logs().contains("Server is ready")).await;
    (process, format!("--prometheus-url=http://{address}"))
}
