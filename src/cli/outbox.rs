//! `replygate outbox`: mail that the relay has not taken yet, or has refused.

use clap::Subcommand;
use reqwest::Method;

use super::{
    Common, Outcome, connect,
    list::Pages,
    output::{joined, say},
    report::{optional, when},
};
use crate::{
    gateway::OutboxFilter,
    model::{Delivery, MessageId, OutboxState},
};

#[derive(Subcommand)]
pub enum Outbox {
    /// List deliveries that are waiting or have failed
    List {
        /// pending or failed
        #[arg(long)]
        state: Option<OutboxState>,
        #[command(flatten)]
        pages: Pages,
    },
    /// Try a delivery now, its failed recipients too
    Retry { id: MessageId },
}

impl Outbox {
    pub async fn run(self, common: &Common) -> Outcome {
        let gateway = connect::admin(common).await?;
        match self {
            Self::List { state, pages } => {
                let heads = ["ID", "QUEUED", "STATE", "ATTEMPTS", "NEXT", "TO", "LAST ERROR"];
                pages.print(common, || gateway.get("/v1/outbox").query(&OutboxFilter { state }), heads, row).await
            }
            Self::Retry { id } => {
                let show = |delivery: &Delivery| say!("Queued {id} again for {}.", joined(&delivery.pending));
                common.ask(gateway.request(Method::POST, &format!("/v1/outbox/{id}/retry")), show).await
            }
        }
    }
}

fn row(delivery: &Delivery) -> [String; 7] {
    [
        delivery.id.to_string(),
        when(delivery.queued_at),
        delivery.state().to_string(),
        delivery.attempts.to_string(),
        optional((delivery.state() == OutboxState::Pending).then(|| when(delivery.due_at))),
        joined(delivery.pending.iter().chain(&delivery.failed)),
        optional(delivery.last_error.as_ref()),
    ]
}
