//! Joins a session to its socket and to the gateway.

use std::time::Duration;

use super::{Session, Step};
use crate::{
    config::Door,
    gateway::Outcome,
    net::{Client, Connection, Ended, Seat, Shared},
};

/// Postfix says nothing for as long as its own client takes to upload a message.
const PATIENCE: Duration = Duration::from_hours(2);

/// When this hangs up, Postfix accepts the mail, and brings ours by LMTP.
pub async fn serve(client: Client, seat: Seat, shared: &Shared) -> Result<(), Ended> {
    let gateway = &shared.gateway;
    let limits = gateway.settings().config.limits.clone();
    let mut session = Session::new(&limits);
    let mut connection = Connection::new(client.stream, seat, shared, limits.message_bytes, PATIENCE);
    loop {
        match session.advance(&mut connection.input, &|to, refusable| gateway.recipient(to, refusable)) {
            Ok(Step::Read) => {
                connection.write(&mut session.output).await?;
                connection.read(session.is_in_flight()).await?;
            }
            Ok(Step::Mail { mail, refusable }) => {
                connection.seat.renew();
                let receipt = gateway.receive(mail.incoming(Door::Milter, refusable)).await;
                let is_stored = |outcome| matches!(outcome, Outcome::Accepted(_));
                if refusable && !is_stored(receipt.overall()) {
                    session.refuse(receipt.overall());
                } else {
                    session.take(&receipt.outcomes.into_iter().map(is_stored).collect::<Vec<_>>());
                }
            }
            Ok(Step::Close) => return connection.write(&mut session.output).await,
            Err(problem) => {
                tracing::warn!(door = %Door::Milter, %problem, "malformed milter packet, closing the connection");
                return connection.write(&mut session.output).await;
            }
        }
    }
}
