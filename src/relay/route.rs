//! The way to the relay: its address, TLS and login, and the connections kept open to it.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use lettre::transport::smtp::{
    Error,
    authentication::{Credentials, Mechanism},
    client::{AsyncSmtpConnection, Certificate, TlsParameters},
    extension::ClientId,
};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};

use super::transfer::Transfer;
use crate::{
    config::{Config, ConfigError, RelayTls, read_text},
    gateway::Attempt,
    model::Address,
    net::tls,
};

/// For the connection, the greeting, TLS and the login together. RFC 5321 section 4.5.3.2.1 asks for five minutes,
/// but the relay is the admin's own, and to try again costs no duplicate.
const CONNECT_TIME: Duration = Duration::from_secs(30);
const QUIT_TIME: Duration = Duration::from_secs(1);

enum Security {
    Plain,
    StartTls(TlsParameters),
    Implicit(TlsParameters),
}

pub struct Route {
    host: String,
    port: u16,
    hello: ClientId,
    security: Security,
    login: Option<Credentials>,
    timeout: Duration,
    /// One for each of `relay.connections`.
    pub(super) slots: Arc<Semaphore>,
    /// Oldest first, each with the time of its last use.
    idle: Mutex<Vec<(AsyncSmtpConnection, Instant)>>,
}

impl Route {
    /// Reads the files that `[relay]` names. `None` when there is no such table.
    pub fn new(config: &Config) -> Result<Option<Self>, ConfigError> {
        let Some(relay) = &config.relay else { return Ok(None) };
        let host = relay.host();
        let verified = || tls_parameters(&host, relay.ca_file.as_deref());
        let (security, usual_port) = match (relay.url.scheme(), relay.tls) {
            ("smtps", _) => (Security::Implicit(verified()?), 465),
            (_, Some(RelayTls::Off)) => (Security::Plain, 25),
            (_, None) if relay.is_loopback() => (Security::Plain, 25),
            _ => (Security::StartTls(verified()?), 25),
        };
        let password = relay.password_file.as_deref().map(read_password).transpose()?;
        Ok(Some(Self {
            host,
            port: relay.url.port().unwrap_or(usual_port),
            hello: ClientId::Domain(config.hostname().to_string()),
            security,
            login: relay.username.clone().zip(password).map(|(user, password)| Credentials::new(user, password)),
            timeout: relay.timeout.0,
            slots: Arc::new(Semaphore::new(relay.connections.min(Semaphore::MAX_PERMITS))),
            idle: Mutex::default(),
        }))
    }

    /// Connects, secures and logs in as for a message, and sends none. The error is a sentence for an admin.
    pub async fn check(&self) -> Result<(), String> {
        quit(self.connect().await?).await;
        Ok(())
    }

    /// One attempt, with a result for each recipient.
    pub(super) async fn send(&self, sender: &Address, recipients: &[Address], raw: &[u8]) -> Vec<Attempt> {
        let mut pooled = self.idle.lock().pop().map(|(connection, _)| connection);
        loop {
            let was_pooled = pooled.is_some();
            let mut connection = match pooled.take() {
                Some(connection) => connection,
                None => match self.connect().await {
                    Ok(connection) => connection,
                    Err(problem) => return vec![Attempt::Unreachable(problem); recipients.len()],
                },
            };
            let mut transfer = Transfer::new(sender, recipients, raw);
            transfer.run(&mut connection, self.timeout).await;
            // The relay may have dropped it, or have had enough messages on it.
            if was_pooled && transfer.is_worth_a_new_connection() {
                continue;
            }
            if transfer.leaves_connection_ready() {
                self.idle.lock().push((connection, Instant::now()));
            } else {
                quit(connection).await;
            }
            return transfer.finish();
        }
    }

    pub(super) async fn close_idle(&self, unused_for: Duration) {
        let expired: Vec<_> = self.idle.lock().extract_if(.., |(_, used)| used.elapsed() >= unused_for).collect();
        join_all(expired.into_iter().map(|(connection, _)| quit(connection))).await;
    }

    /// No failure here is the message's fault, so none may bounce it.
    async fn connect(&self) -> Result<AsyncSmtpConnection, String> {
        let failed = |step: &'static str| move |error: Error| format!("{step} {}:{}: {error}", self.host, self.port);
        let open = async {
            let implicit = if let Security::Implicit(tls) = &self.security { Some(tls.clone()) } else { None };
            let server = (self.host.as_str(), self.port);
            let mut connection = AsyncSmtpConnection::connect_tokio1(server, None, &self.hello, implicit, None)
                .await
                .map_err(failed("cannot connect to"))?;
            if let Security::StartTls(tls) = &self.security {
                connection.starttls(tls.clone(), &self.hello).await.map_err(failed("cannot start TLS with"))?;
            }
            if let Some(login) = &self.login {
                connection
                    .auth(&[Mechanism::Plain, Mechanism::Login], login)
                    .await
                    .map_err(failed("cannot log in to"))?;
            }
            Ok(connection)
        };
        let limit = CONNECT_TIME.min(self.timeout);
        timeout(limit, open)
            .await
            .unwrap_or_else(|_| Err(format!("{}:{} gave no answer in {limit:?}", self.host, self.port)))
    }
}

/// RFC 5321 section 4.1.1.10: also after a refusal. Postfix logs anything else as a lost connection.
async fn quit(mut connection: AsyncSmtpConnection) {
    let _ = timeout(QUIT_TIME, connection.abort()).await;
}

fn tls_parameters(host: &str, ca_file: Option<&Path>) -> Result<TlsParameters, ConfigError> {
    let fault = |error: Error| ConfigError(format!("relay: cannot set up TLS: {error}"));
    let mut builder = TlsParameters::builder(host.to_owned());
    for authority in ca_file.map(|path| tls::certificates("relay.ca_file", path)).transpose()?.unwrap_or_default() {
        builder = builder.add_root_certificate(Certificate::from_der(authority.to_vec()).map_err(fault)?);
    }
    builder.build_rustls().map_err(fault)
}

fn read_password(path: &Path) -> Result<String, ConfigError> {
    let text = read_text(path).map_err(|error| ConfigError(format!("relay.password_file: {error}")))?;
    match text.trim() {
        "" => Err(ConfigError(format!("relay.password_file: {} is empty", path.display()))),
        password => Ok(password.to_owned()),
    }
}
