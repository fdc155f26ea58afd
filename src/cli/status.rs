//! `replygate status`, `prune` and `login`: the gateway as a whole.

use anyhow::ensure;
use reqwest::Method;
use serde_json::Value;

use super::{
    Common, Outcome, connect,
    output::{self, say},
};
use crate::{
    api::Prune,
    gateway::{Pruned, Status},
    model::Time,
};

/// With no daemon the counts are still shown, and the status is 1.
pub async fn status(common: &Common) -> Outcome {
    let gateway = connect::admin(common).await?;
    let show = |Status { jobs, quarantine, outbox, review }: &Status| {
        output::fields(&[
            ("Jobs", format!("{} ready, {} leased, {} dead", jobs.ready, jobs.leased, jobs.dead)),
            ("Quarantine", format!("{} held, {} rejected", quarantine.held, quarantine.rejected)),
            ("Review", format!("{} held", review.held)),
            ("Outbox", format!("{} pending, {} failed", outbox.pending, outbox.failed)),
        ])
    };
    let shown = common.ask(gateway.get("/v1/status"), show).await?;
    ensure!(gateway.has_daemon(), "the gateway is not running");
    Ok(shown)
}

pub async fn prune(common: &Common, before: Option<Time>) -> Outcome {
    let gateway = connect::admin(common).await?;
    let show = |Pruned { messages, rejected, jobs, failed_deliveries: failed }: &Pruned| {
        say!("Pruned. Messages: {messages}; rejected mail: {rejected}; jobs: {jobs}; failed deliveries: {failed}.")
    };
    common.ask(gateway.post("/v1/admin/prune", &Prune { before }), show).await
}

pub async fn login(common: &Common) -> Outcome {
    let gateway = connect::admin(common).await?;
    ensure!(gateway.has_daemon(), "the gateway is not running, so there is no page to sign in to");
    let show = |link: &Value| say!("{}", output::line(link["url"].as_str().unwrap_or_default()));
    common.ask(gateway.request(Method::POST, "/v1/admin/login-links"), show).await
}
