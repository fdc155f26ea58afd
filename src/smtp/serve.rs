//! Joins a session to its socket and to the gateway.

use std::{net::IpAddr, time::Duration};

use tokio::{runtime::Handle, task::spawn_blocking};

use super::{Dialect, Mail, Session, Setup, Step, Tls, reply};
use crate::{
    config::Door,
    gateway::{Gateway, Sent, Submission},
    model::{Caller, Code, Refusal},
    net::{Client, Connection, Ended, Memory, Seat, Shared, proxy},
};

const FAILED_LOGIN_DELAY: Duration = Duration::from_secs(1);
/// The gate would hold up other connections for too long with a larger submission.
const INLINE_BYTES: usize = 256 << 10;

/// Serves one client of the SMTP, submission or LMTP listener.
pub async fn serve(door: Door, client: Client, seat: Seat, shared: &Shared) -> Result<(), Ended> {
    let settings = shared.gateway.settings();
    let (config, limits) = (&settings.config, &settings.config.limits);
    let dialect = match door {
        Door::Lmtp => Dialect::Lmtp,
        Door::Submission | Door::Submissions => Dialect::Submission,
        _ => Dialect::Smtp,
    };
    let mut connection = Connection::new(client.stream, seat, shared, limits.message_bytes, limits.idle.0);

    let mut ip = client.ip;
    if door == Door::Smtp && ip.is_some_and(|ip| config.listen.proxy_from.iter().any(|block| block.contains(ip))) {
        ip = proxy::read_client(&mut connection).await?;
    }
    // All of Postfix's connections come from one address.
    if dialect != Dialect::Lmtp
        && let Some(ip) = ip
        && !connection.seat.assign(ip, limits.connections_per_client)
    {
        // A client of implicit TLS could not read a reply.
        let farewell =
            if door == Door::Submissions { String::new() } else { format!("{}\r\n", reply::TOO_MANY_CONNECTIONS) };
        connection.close(farewell.as_bytes()).await;
        return Ok(());
    }

    let acceptor = shared.acceptor().filter(|_| dialect != Dialect::Lmtp);
    let mut tls = if acceptor.is_some() { Tls::Offered } else { Tls::Unavailable };
    if door == Door::Submissions {
        connection = connection.encrypt(acceptor.as_ref()).await?;
        tls = Tls::Active;
    }
    let session = Session::new(Setup {
        dialect,
        hostname: config.hostname().to_string(),
        client: ip,
        tls,
        message_bytes: limits.message_bytes,
        recipients: limits.recipients,
    });
    let mut conversation =
        Conversation { session, gateway: &shared.gateway, memory: &shared.memory, door, ip, login: None };
    drop(settings);

    loop {
        let farewell = match conversation.run(&mut connection).await {
            Ok(Step::StartTls) => {
                connection = connection.encrypt(acceptor.as_ref()).await?;
                continue;
            }
            Ok(_) => None,
            Err(Ended::TimedOut) => Some(reply::TIMED_OUT),
            Err(Ended::Evicted) => Some(reply::BUSY),
            Err(Ended::Stopping) => Some(reply::STOPPING),
            Err(ended) => return Err(ended),
        };
        if let Some(farewell) = farewell {
            conversation.session.say(farewell);
        }
        connection.close(&conversation.session.output).await;
        return Ok(());
    }
}

struct Conversation<'a> {
    session: Session,
    gateway: &'a Gateway,
    memory: &'a Memory,
    door: Door,
    ip: Option<IpAddr>,
    /// The user name and token, which are checked again for each message: a token can be revoked or expire.
    login: Option<(String, String)>,
}

impl Conversation<'_> {
    /// Runs until the socket itself must change: `StartTls` or `Close`.
    async fn run(&mut self, connection: &mut Connection<'_>) -> Result<Step, Ended> {
        let gateway = self.gateway;
        loop {
            match self.session.advance(&mut connection.input, &|to, refusable| gateway.recipient(to, refusable)) {
                Step::Read => {
                    connection.write(&mut self.session.output).await?;
                    connection.read(self.session.is_in_flight()).await?;
                }
                Step::Login { user, token } => {
                    self.login = Some((user, token));
                    let result = self.caller().map(drop);
                    if let Err(refusal) = &result {
                        // Not the user name, where a token may have been typed.
                        tracing::warn!(door = %self.door, client = self.ip.map(display), code = %refusal.code, "login failed");
                        connection.pause(FAILED_LOGIN_DELAY).await?;
                    }
                    self.session.finish_login(result.as_ref().copied());
                }
                Step::Mail(mail) => {
                    connection.seat.renew();
                    if matches!(self.door, Door::Submission | Door::Submissions) {
                        self.submit(mail).await;
                    } else {
                        self.receive(mail).await;
                    }
                }
                Step::StartTls => return connection.write(&mut self.session.output).await.map(|()| Step::StartTls),
                Step::Close => return Ok(Step::Close),
            }
        }
    }

    fn caller(&self) -> Result<Caller, Refusal> {
        let wrong = || Code::Unauthorized.because("Log in with the agent's name and one of its tokens.");
        let (user, token) = self.login.as_ref().ok_or_else(wrong)?;
        let caller = self.gateway.authenticate(token)?;
        if caller.agent() == Some(user.as_str()) { Ok(caller) } else { Err(wrong()) }
    }

    async fn submit(&mut self, Mail { envelope, recipients, raw }: Mail) {
        let submission = Submission { mail_from: envelope.mail_from, recipients, raw };
        let sent = self.send(submission).await;
        self.session.say(&sent.map_or_else(|refusal| reply::refusal(&refusal), |sent| reply::sent(&sent)));
    }

    async fn send(&self, submission: Submission) -> Result<Sent, Refusal> {
        if submission.raw.len() <= INLINE_BYTES {
            return self.gateway.submit(&self.caller()?, submission).await;
        }
        let room = self.memory.room_for_draft(submission.raw.len()).await;
        let (gateway, caller, runtime) = (self.gateway.clone(), self.caller()?, Handle::current());
        let apart = spawn_blocking(move || (runtime.block_on(gateway.submit(&caller, submission)), room).0);
        apart.await.map_err(|_| Refusal::unfinished())?
    }

    async fn receive(&mut self, mail: Mail) {
        let refusable = self.door != Door::Lmtp;
        let receipt = self.gateway.receive(mail.incoming(self.door, refusable)).await;
        if refusable {
            self.session.say(reply::outcome(receipt.overall()));
        } else {
            receipt.outcomes.into_iter().for_each(|outcome| self.session.say(reply::outcome(outcome)));
        }
    }
}
