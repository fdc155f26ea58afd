//! A mail connection's socket: every wait on the peer is bounded, and every byte read has room.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{
    Buffer, Memory, Seat, Shared, Stream,
    memory::{OWN_BYTES, Room},
};

/// The most that a protocol may leave unread while it waits for the rest of a line or packet.
pub const MAX_UNREAD: usize = 1 << 20;
/// Enough for commands, so that a crowd of idle connections costs little.
const IDLE_BYTES: usize = 4 << 10;
const SMALLEST_READ: usize = 2 << 10;
/// Small enough to still be in the CPU's cache when it is scanned.
const LARGEST_READ: usize = 256 << 10;
/// How far a sender may fall behind while others wait for the memory that it holds.
const LAG_WHEN_SHORT: Duration = Duration::from_secs(5);
const FAREWELL: Duration = Duration::from_secs(1);

/// Enough for a whole message and what follows it.
pub(super) const fn largest_buffer(message_bytes: usize) -> usize {
    message_bytes.saturating_add(MAX_UNREAD + SMALLEST_READ)
}

/// Why a connection cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Ended {
    #[error("the peer closed the connection")]
    Closed,
    #[error("timed out")]
    TimedOut,
    #[error("gave way to busier connections")]
    Evicted,
    #[error("the gateway is stopping")]
    Stopping,
    #[error(transparent)]
    Failed(#[from] io::Error),
}

pub struct Connection<'a> {
    pub input: Buffer,
    pub seat: Seat,
    stream: Box<dyn Stream>,
    shared: &'a Shared,
    room: Option<Room>,
    /// The size of the message when the seat was last credited for it.
    credited: usize,
    message_bytes: usize,
    patience: Duration,
    owes_ack: bool,
    is_encrypted: bool,
}

impl<'a> Connection<'a> {
    pub fn new(
        stream: Box<dyn Stream>,
        seat: Seat,
        shared: &'a Shared,
        message_bytes: usize,
        patience: Duration,
    ) -> Self {
        Self {
            input: Buffer::default(),
            seat,
            stream,
            shared,
            room: None,
            credited: 0,
            message_bytes,
            patience,
            owes_ack: false,
            is_encrypted: false,
        }
    }

    /// Reads more into `input`. A shutdown ends the wait, unless a message is in flight.
    pub async fn read(&mut self, in_flight: bool) -> Result<(), Ended> {
        self.make_room(in_flight).await?;
        if self.owes_ack {
            self.stream.acknowledge();
        }
        let Self { input, seat, stream, shared, room, .. } = self;
        let mut spare = input.spare(LARGEST_READ);
        let offered = bytes::BufMut::remaining_mut(&spare);
        let read = async {
            tokio::select! {
                biased;
                count = stream.read_buf(&mut spare) => Ok(count?),
                () = shared.stop.cancelled(), if !in_flight => Err(Ended::Stopping),
                () = hoarding(seat, &shared.memory), if room.is_some() => Err(Ended::Evicted),
            }
        };
        let count = bounded(seat, self.patience, read).await?;
        self.owes_ack = count < offered;
        if count == 0 { Err(Ended::Closed) } else { Ok(()) }
    }

    async fn make_room(&mut self, in_flight: bool) -> Result<(), Ended> {
        let needed = self.input.compact() + SMALLEST_READ;
        let message_len = self.input.message_len();
        self.seat.credit(message_len.saturating_sub(std::mem::replace(&mut self.credited, message_len)));
        if needed <= OWN_BYTES {
            self.room = None;
        } else if self.room.as_ref().is_none_or(|room| room.bytes < needed) {
            let most = needed.max(largest_buffer(self.message_bytes));
            let room = async { self.shared.memory.room(needed, most).await.ok_or(Ended::Stopping) };
            self.room = Some(bounded(&self.seat, self.patience, room).await?);
            // The wait was ours, not the sender's.
            self.seat.renew();
        }
        let own = if in_flight || needed > IDLE_BYTES { OWN_BYTES } else { IDLE_BYTES };
        self.input.set_capacity(self.room.as_ref().map_or(own, |room| room.bytes));
        Ok(())
    }

    /// Sends and empties `output`, in one write where the socket allows.
    pub async fn write(&mut self, output: &mut Vec<u8>) -> Result<(), Ended> {
        if output.is_empty() {
            return Ok(());
        }
        self.owes_ack = false;
        let write = async {
            self.stream.write_all(output).await?;
            Ok(self.stream.flush().await?)
        };
        let written = bounded(&self.seat, self.patience, write).await;
        output.clear();
        written
    }

    /// Lets `delay` pass without reading.
    pub async fn pause(&mut self, delay: Duration) -> Result<(), Ended> {
        timeout(delay, self.seat.evicted()).await.map_or(Ok(()), |()| Err(Ended::Evicted))
    }

    /// Whatever arrived before the handshake is thrown away (RFC 3207 section 4.2).
    pub async fn encrypt(self, acceptor: Option<&TlsAcceptor>) -> Result<Self, Ended> {
        let stream = handshake(self.stream, acceptor, &self.seat, self.shared, self.patience).await?;
        Ok(Self { stream, input: Buffer::default(), is_encrypted: true, ..self })
    }

    /// Sends last words, if the peer will take them promptly.
    pub async fn close(self, output: &[u8]) {
        let Self { mut stream, seat, is_encrypted, .. } = self;
        // A client may connect again as soon as it reads them.
        drop(seat);
        let farewell = async {
            stream.write_all(output).await?;
            if is_encrypted { stream.shutdown().await } else { Ok(()) }
        };
        let _ = timeout(FAREWELL, farewell).await;
    }
}

pub(super) async fn handshake(
    stream: Box<dyn Stream>,
    acceptor: Option<&TlsAcceptor>,
    seat: &Seat,
    shared: &Shared,
    patience: Duration,
) -> Result<Box<dyn Stream>, Ended> {
    let acceptor = acceptor.ok_or_else(|| io::Error::other("no certificate is configured"))?;
    let accepted =
        async { Ok(shared.stop.run_until_cancelled(acceptor.accept(stream)).await.ok_or(Ended::Stopping)??) };
    Ok(Box::new(bounded(seat, patience, accepted).await?))
}

async fn bounded<T>(seat: &Seat, patience: Duration, work: impl Future<Output = Result<T, Ended>>) -> Result<T, Ended> {
    tokio::select! {
        biased;
        result = work => result,
        () = seat.evicted() => Err(Ended::Evicted),
        () = sleep(patience) => Err(Ended::TimedOut),
    }
}

/// Ends when a slow sender holds memory that others are waiting for.
async fn hoarding(seat: &Seat, memory: &Memory) {
    while !(memory.is_short() && seat.lag() > LAG_WHEN_SHORT) {
        sleep(Duration::from_secs(1)).await;
    }
}
