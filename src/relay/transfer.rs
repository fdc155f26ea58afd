//! One mail transaction with the relay, and what each of its replies means for each recipient.

use std::{error::Error as _, str::Utf8Error, time::Duration};

use lettre::transport::smtp::{
    Error,
    client::AsyncSmtpConnection,
    extension::Extension,
    response::{Response, Severity},
};
use tokio::{sync::Notify, time::timeout};

use crate::{content::is_status_code, gateway::Attempt, model::Address};

const BLOCK_BYTES: usize = 256 << 10;

#[derive(PartialEq, Eq)]
enum Stage {
    /// The relay has not yet taken the sender.
    Opening,
    Open,
    /// It took the message.
    Done,
}

pub struct Transfer<'a> {
    sender: &'a Address,
    recipients: &'a [Address],
    raw: &'a [u8],
    stage: Stage,
    /// The recipients that the relay turned down one by one.
    turned_down: Vec<Option<Attempt>>,
    /// The result for all the others.
    result: Attempt,
}

impl<'a> Transfer<'a> {
    pub fn new(sender: &'a Address, recipients: &'a [Address], raw: &'a [u8]) -> Self {
        let result = Attempt::Deferred("the relay was silent for relay.timeout".into());
        Self { sender, recipients, raw, stage: Stage::Opening, turned_down: vec![None; recipients.len()], result }
    }

    /// `limit` is for each command and each block of the message, not for the whole (RFC 5321 section 4.5.3.2).
    pub async fn run(&mut self, connection: &mut AsyncSmtpConnection, limit: Duration) {
        let progress = Notify::new();
        tokio::select! {
            result = self.talk(connection, &progress) => self.result = result.err().unwrap_or(Attempt::Sent),
            () = async { while timeout(limit, progress.notified()).await.is_ok() {} } => {}
        }
    }

    async fn talk(&mut self, connection: &mut AsyncSmtpConnection, progress: &Notify) -> Result<(), Attempt> {
        let mail = format!("MAIL FROM:<{}>{}\r\n", self.sender, self.parameters(connection)?);
        expect(Severity::PositiveCompletion, connection.command(mail).await)?;
        self.stage = Stage::Open;
        let mut has_recipient = false;
        for (recipient, turned_down) in self.recipients.iter().zip(&mut self.turned_down) {
            progress.notify_one();
            let reply = connection.command(format!("RCPT TO:<{recipient}>\r\n")).await;
            let code = reply.as_ref().err().and_then(Error::status).map(u16::from);
            match (expect(Severity::PositiveCompletion, reply), code) {
                (Ok(()), _) => has_recipient = true,
                (Err(attempt), None | Some(421)) => return Err(attempt),
                // RFC 5321 section 4.5.3.1.10: this may mean "too many recipients". Tried first, it will be final.
                (Err(Attempt::Refused { reply, .. }), Some(552)) if has_recipient => {
                    *turned_down = Some(Attempt::Deferred(reply));
                }
                (Err(attempt), _) => *turned_down = Some(attempt),
            }
        }
        if has_recipient {
            progress.notify_one();
            expect(Severity::PositiveIntermediate, connection.command("DATA\r\n").await)?;
            let mut blocks = self.raw.chunks(BLOCK_BYTES);
            let next_block = || {
                progress.notify_one();
                blocks.next()
            };
            let reply = connection.message_iter(std::iter::from_fn(next_block)).await;
            // lettre drops such a reply with its code. If that was 250, each retry would deliver another copy.
            if reply.as_ref().err().and_then(Error::source).is_some_and(<dyn std::error::Error>::is::<Utf8Error>) {
                let reply = "the relay's last answer is not UTF-8: see in its log whether it took the message";
                return Err(Attempt::Refused { status: None, reply: reply.into() });
            }
            expect(Severity::PositiveCompletion, reply)?;
            self.stage = Stage::Done;
        }
        Ok(())
    }

    /// Asks only for what this message needs: Postfix bounces SMTPUTF8 mail at a next hop that lacks it.
    fn parameters(&self, connection: &AsyncSmtpConnection) -> Result<String, Attempt> {
        let head = &self.raw[..memchr::memmem::find(self.raw, b"\r\n\r\n").unwrap_or(self.raw.len())];
        let is_international =
            !head.is_ascii() || self.recipients.iter().chain([self.sender]).any(|address| !address.local().is_ascii());
        let mut parameters = String::new();
        // RFC 6531 section 3.2 and RFC 6152 section 3.
        for (is_needed, extension, parameter, status) in [
            (is_international, Extension::SmtpUtfEight, " SMTPUTF8", "5.6.7"),
            (!self.raw.is_ascii(), Extension::EightBitMime, " BODY=8BITMIME", "5.6.3"),
        ] {
            if is_needed && !connection.server_info().supports_feature(extension) {
                let reply = format!("the message needs {extension}, which the relay does not offer");
                return Err(Attempt::Refused { status: Some(status.into()), reply });
            }
            parameters.extend(is_needed.then_some(parameter));
        }
        Ok(parameters)
    }

    /// Nothing of the message has left, and the fault may be this connection's alone.
    pub fn is_worth_a_new_connection(&self) -> bool {
        self.stage == Stage::Opening && !matches!(self.result, Attempt::Refused { .. })
    }

    pub fn leaves_connection_ready(&self) -> bool {
        self.stage == Stage::Done
    }

    pub fn finish(self) -> Vec<Attempt> {
        self.turned_down.into_iter().map(|attempt| attempt.unwrap_or_else(|| self.result.clone())).collect()
    }
}

fn expect(severity: Severity, reply: Result<Response, Error>) -> Result<(), Attempt> {
    let code = reply.map_err(|error| judge(&error))?.code();
    if code.severity == severity {
        Ok(())
    } else {
        Err(Attempt::Deferred(format!("the relay answered {code} out of turn")))
    }
}

fn judge(error: &Error) -> Attempt {
    let Some(code) = error.status() else { return Attempt::Deferred(format!("lost the relay: {error}")) };
    let text = error.source().map(ToString::to_string).unwrap_or_default();
    // RFC 2034 section 4: it comes first, and agrees with the reply code.
    let status = text.split_whitespace().next().filter(|word| word.starts_with('5') && is_status_code(word));
    let reply = format!("{code} {text}");
    match u16::from(code) {
        // RFC 4954 section 6: the relay wants a login or TLS, which is for the admin to mend.
        530 | 534 | 535 | 538 => Attempt::Unreachable(reply),
        ..500 => Attempt::Deferred(reply),
        _ => Attempt::Refused { status: status.map(str::to_owned), reply },
    }
}
