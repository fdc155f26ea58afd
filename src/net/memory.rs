//! Keeps the messages being received within `limits.buffer_bytes`, by making senders wait.
//!
//! A growing message borrows room in steps. Each step has a pool of its own, so large messages cannot take the room of
//! small ones. A message that finds no loan also queues for a share, which is enough to finish. Whoever holds a share
//! never waits again, so there can be no deadlock.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::connection::largest_buffer;
use crate::config::Limits;

/// Each connection has this much of its own, so a short reply never waits.
pub const OWN_BYTES: usize = 64 << 10;
/// Each size of loan, and its weight in the memory for loans. The first is wide, as a crowd of any size waits there.
const STEPS: [(usize, usize); 3] = [(256 << 10, 3), (1 << 20, 1), (4 << 20, 3)];
/// While the gate works on a draft, it is in memory this many times: as sent, decoded, unmasked and composed.
const DRAFT_COPIES: usize = 6;
const UNIT: usize = 1 << 10;

pub struct Memory {
    /// The size of a loan, and a permit for each.
    loans: [(usize, Arc<Semaphore>); STEPS.len()],
    shares: Pool,
    drafts: Pool,
    waiting: AtomicUsize,
}

/// The right to hold `bytes` in memory, until dropped.
pub struct Room {
    pub bytes: usize,
    _permit: OwnedSemaphorePermit,
}

fn units(bytes: usize) -> u32 {
    u32::try_from(bytes.div_ceil(UNIT)).unwrap_or(u32::MAX)
}

/// Gives room of any size, in order of arrival. What is larger than the whole pool takes all of it.
pub struct Pool {
    free: Arc<Semaphore>,
    units: u32,
}

impl Pool {
    fn new(bytes: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(units(bytes) as usize)), units: units(bytes) }
    }

    pub fn for_drafts(limits: &Limits) -> Self {
        Self::new(limits.buffer_bytes / DRAFT_COPIES)
    }

    pub async fn take(&self, bytes: usize) -> Option<Room> {
        let permit = self.free.clone().acquire_many_owned(units(bytes).min(self.units)).await.ok()?;
        Some(Room { bytes, _permit: permit })
    }
}

impl Memory {
    pub fn new(limits: &Limits) -> Self {
        let share = largest_buffer(limits.message_bytes).next_multiple_of(UNIT);
        let shares = (limits.buffer_bytes / 2 / share).max(1) * share;
        let part = limits.buffer_bytes.saturating_sub(shares) / STEPS.iter().map(|(_, weight)| weight).sum::<usize>();
        Self {
            loans: STEPS.map(|(bytes, weight)| (bytes, Arc::new(Semaphore::new(part * weight / bytes)))),
            shares: Pool::new(shares),
            drafts: Pool::for_drafts(limits),
            waiting: AtomicUsize::new(0),
        }
    }

    /// Room for at least `needed` bytes of a buffer that never needs more than `most`.
    pub(super) async fn room(&self, needed: usize, most: usize) -> Option<Room> {
        let loan = async {
            let (bytes, pool) = self.loans.iter().find(|(bytes, _)| *bytes >= needed)?;
            Some(Room { bytes: most.min(*bytes), _permit: pool.clone().acquire_owned().await.ok()? })
        };
        let share = async {
            let _waiting = Waiting::start(&self.waiting);
            self.shares.take(most).await
        };
        tokio::select! {
            biased;
            Some(room) = loan => Some(room),
            room = share => room,
        }
    }

    /// Room for the gate to work on a submitted message of this size.
    pub async fn room_for_draft(&self, bytes: usize) -> Option<Room> {
        self.drafts.take(bytes).await
    }

    /// Whether some message is waiting for room.
    pub(super) fn is_short(&self) -> bool {
        self.waiting.load(Ordering::Relaxed) > 0
    }
}

struct Waiting<'a>(&'a AtomicUsize);

impl<'a> Waiting<'a> {
    fn start(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::task::unconstrained;

    use super::*;

    const MOST: usize = largest_buffer(25 << 20);

    fn take(memory: &Memory, needed: usize) -> Option<Room> {
        unconstrained(memory.room(needed, MOST)).now_or_never().flatten()
    }

    /// Grows `count` of the largest messages, `abreast` at a time, each until it has to wait.
    fn crowd(memory: &Memory, count: usize, abreast: usize) -> Vec<Room> {
        let mut rooms: Vec<Option<Room>> = (0..count).map(|_| None).collect();
        for group in rooms.chunks_mut(abreast) {
            for _ in 0..=STEPS.len() {
                for room in &mut *group {
                    let held = room.as_ref().map_or(OWN_BYTES, |room| room.bytes);
                    if held < MOST
                        && let Some(larger) = take(memory, held + 1)
                    {
                        *room = Some(larger);
                    }
                }
            }
        }
        rooms.into_iter().flatten().collect()
    }

    #[tokio::test]
    async fn a_crowd_of_large_messages_stays_within_the_limit_and_some_can_finish() {
        let limits = Limits::default();
        let rooms = crowd(&Memory::new(&limits), 2000, 200);
        assert!(rooms.iter().map(|room| room.bytes).sum::<usize>() <= limits.buffer_bytes);
        assert_eq!(rooms.iter().filter(|room| room.bytes == MOST).count(), 4);
    }

    #[tokio::test]
    async fn a_crowd_of_large_messages_leaves_room_for_smaller_ones_however_it_arrives() {
        for (count, needed) in [(300, 200 << 10), (40, 1 << 20), (19, 4 << 20)] {
            for abreast in [1, 7, count] {
                let memory = Memory::new(&Limits::default());
                let _rooms = crowd(&memory, count, abreast);
                assert!(take(&memory, needed).is_some(), "{count}, {abreast} at a time");
            }
        }
    }

    #[tokio::test]
    async fn the_largest_drafts_are_worked_on_in_turn_and_smaller_ones_beside_them() {
        let memory = Memory::new(&Limits::default());
        let take = |bytes| memory.room_for_draft(bytes).now_or_never().flatten();
        let first = take(25 << 20).unwrap();
        assert!(take(25 << 20).is_none() && take(5 << 20).is_some());
        drop(first);
        assert!(take(25 << 20).is_some());
    }

    #[tokio::test]
    async fn the_smallest_allowed_buffer_takes_messages_in_turn() {
        let memory = Memory::new(&Limits { buffer_bytes: 25 << 20, ..Limits::default() });
        let first = take(&memory, OWN_BYTES + 1).unwrap();
        let mut second = Box::pin(memory.room(OWN_BYTES + 1, MOST));
        assert!((&mut second).now_or_never().is_none() && memory.is_short());
        drop(first);
        assert!(second.now_or_never().is_some() && !memory.is_short());
    }

    #[tokio::test]
    async fn a_small_message_leaves_the_queue_when_loans_come_back() {
        let memory = Memory::new(&Limits::default());
        let mut rooms = crowd(&memory, 2000, 1);
        let mut small = Box::pin(memory.room(200 << 10, MOST));
        assert!((&mut small).now_or_never().is_none());
        rooms.retain(|room| room.bytes == MOST);
        assert_eq!(small.await.unwrap().bytes, 256 << 10);
    }
}
