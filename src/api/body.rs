//! Reads request bodies within limits of size, time and memory.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use futures_util::StreamExt;
use tokio::time::{timeout, timeout_at};

use super::{Result, pace::Pace};
use crate::{
    config::Limits,
    model::Code,
    net::{Pool, Room},
};

/// The limit of every body but a draft's. Up to here a body waits for no memory.
pub const SMALL_BYTES: usize = 256 << 10;
/// Far more than a valid request has. Each costs many times its size in memory.
const MOST_MARKS: usize = 40_000;
const LINGER: Duration = Duration::from_secs(5);

/// Room for the largest message in base64, with its line breaks.
pub fn draft_bytes(limits: &Limits) -> usize {
    (limits.message_bytes / 2).saturating_mul(3).saturating_add(SMALL_BYTES)
}

/// Refuses JSON of very many small values before it is parsed, by counting its strings, commas and lists.
pub fn check_breadth(mut json: &[u8]) -> Result<()> {
    for _ in 0..=MOST_MARKS {
        let Some(at) = memchr::memchr3(b'"', b',', b'[', json) else { return Ok(()) };
        let mut is_in_string = json[at] == b'"';
        json = &json[at + 1..];
        while is_in_string && let Some(at) = memchr::memchr2(b'"', b'\\', json) {
            is_in_string = json[at] == b'\\';
            json = json.get(at + 1 + usize::from(is_in_string)..).unwrap_or_default();
        }
    }
    Err(Code::TooLarge.because("The body has far too many values, such as recipients or attachments. Send fewer."))
}

/// All at once, so that no two bodies wait for each other.
async fn room(memory: &Pool, bytes: usize, limits: &Limits) -> Result<Room> {
    let room = timeout_at(Pace::start(limits).deadline, memory.take(bytes)).await.ok().flatten();
    room.ok_or_else(|| Code::Unavailable.because("Too many large requests are under way. Try again shortly."))
}

/// A body, and the memory that it holds until its request is answered.
pub struct Incoming {
    /// None once it has ended or failed.
    rest: Option<BodyDataStream>,
    length: Option<usize>,
    /// The client sent `Expect: 100-continue`, and sends nothing until it is read from.
    is_waiting: bool,
    room: Option<Room>,
}

impl Incoming {
    pub fn new(body: Body, is_waiting: bool) -> Self {
        let length = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        Self { rest: (length != Some(0)).then(|| body.into_data_stream()), length, is_waiting, room: None }
    }

    pub async fn read(&mut self, most: usize, memory: &Pool, limits: &Limits) -> Result<Vec<u8>> {
        let (mut bytes, mut pace) = (Vec::new(), Pace::start(limits));
        self.make_room(self.length.unwrap_or(0), most, memory, limits, &mut pace).await?;
        bytes.reserve_exact(self.length.unwrap_or(0));
        self.is_waiting = false;
        while let Some(rest) = &mut self.rest {
            match timeout_at(pace.deadline, rest.next()).await {
                Ok(Some(Ok(chunk))) => {
                    self.make_room(bytes.len() + chunk.len(), most, memory, limits, &mut pace).await?;
                    bytes.extend_from_slice(&chunk);
                    pace.credit(chunk.len());
                }
                Ok(None) => self.rest = None,
                Ok(Some(Err(_))) | Err(_) => {
                    self.rest = None;
                    return Err(
                        Code::InvalidRequest.because("The body was cut short or came too slowly. Send it again.")
                    );
                }
            }
        }
        Ok(bytes)
    }

    async fn make_room(
        &mut self,
        needed: usize,
        most: usize,
        memory: &Pool,
        limits: &Limits,
        pace: &mut Pace,
    ) -> Result<()> {
        if needed > most {
            return Err(
                Code::TooLarge.because(format!("The body is over this route's limit of {most} bytes. Send less."))
            );
        }
        if needed > SMALL_BYTES && self.room.is_none() {
            self.room = Some(room(memory, self.length.unwrap_or(most), limits).await?);
            *pace = Pace::start(limits);
        }
        Ok(())
    }
}

/// RFC 9112 section 9.6: closing on unread bytes resets the connection, and the client would never see why.
impl Drop for Incoming {
    fn drop(&mut self) {
        if let Some(mut rest) = self.rest.take().filter(|_| !self.is_waiting) {
            tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = rest.next().await {} }));
        }
    }
}
