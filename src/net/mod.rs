//! What all doors share: sockets, TLS, and the rationing of connections and memory.

mod buffer;
mod connection;
pub mod http;
mod listener;
mod memory;
pub mod proxy;
mod seats;
mod stream;
pub mod tls;

pub use buffer::Buffer;
pub use connection::{Connection, Ended, MAX_UNREAD};
pub use listener::{Access, Client, Listener};
pub use memory::{Memory, Pool, Room};
pub use seats::{Seat, Seats};
pub use stream::Stream;

use arc_swap::ArcSwapOption;
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig};
use tokio_util::sync::CancellationToken;

use crate::gateway::Gateway;

/// What every connection of a daemon works with.
pub struct Shared {
    pub gateway: Gateway,
    pub memory: Memory,
    /// Replaced on reload. A connection keeps the certificate that it started with.
    pub tls: ArcSwapOption<ServerConfig>,
    /// Cancelled when the daemon begins to shut down.
    pub stop: CancellationToken,
}

impl Shared {
    pub fn acceptor(&self) -> Option<TlsAcceptor> {
        self.tls.load_full().map(TlsAcceptor::from)
    }
}
