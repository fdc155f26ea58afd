//! What happens by the clock: leases run out, and quiet sessions wake or close.
//!
//! Each step decides inside its transaction, so with several gateways a timer still fires once.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Gateway, Result, Tx, thread};
use crate::{
    model::{
        About, AuditRecord, Delivery, HOUR, Job, JobKind, JobState, Lease, MINUTE, OutboxState, Quarantined,
        SendStatus, Session, Stage, Time,
    },
    policy::timing::{self, Wake},
    store::{Query, Record, key},
};

const TICK: Duration = Duration::from_millis(500);
/// Records in one transaction, so that mail never waits long behind upkeep.
pub(super) const BATCH: usize = 100;

impl Gateway {
    pub async fn upkeep(&self, stop: CancellationToken) {
        let (mut wary_until, mut next_chores, mut set_back) = (None, Instant::now(), Duration::ZERO);
        // The clock may also have been put back while we were stopped.
        let mut last_tick = (Instant::now(), Time::now().max(self.last_logged().unwrap_or_default()));
        self.0.store.keep_reserve(true);
        while stop.run_until_cancelled(tokio::time::sleep(TICK)).await.is_some() {
            let (instant, now) = (Instant::now(), Time::now());
            let expected = last_tick.1 + (instant - last_tick.0);
            // Closing and pruning cannot be undone, so a clock that leaps ahead gets time to be put right.
            if now.since(expected) > HOUR {
                tracing::warn!("the clock jumped ahead; wake-ups and pruning pause for an hour");
                wary_until = Some(instant + HOUR);
            } else if expected.since(now) > MINUTE {
                tracing::warn!("the clock jumped back; jobs and deliveries move with it");
                set_back += expected.since(now);
            }
            last_tick = (instant, now);

            // A failure is logged where it happens, and the next tick tries again.
            if !set_back.is_zero() && self.write(move |tx| bring_forward(tx, set_back)).await.is_ok() {
                set_back = Duration::ZERO;
            }
            _ = self.drain(|now| Job::BY_STATE.under(key![JobState::Leased.as_str()]).up_to(now), expire_lease).await;
            if wary_until.is_some_and(|until| instant < until) {
                continue;
            }
            _ = self.drain(|now| Session::BY_WAKE.all().up_to(now), wake).await;
            if instant >= next_chores {
                next_chores = instant + MINUTE.min(self.settings().config.digest_every.0);
                _ = stop.run_until_cancelled(self.prune_by_rule()).await;
                _ = self.send_digest().await;
                self.0.store.keep_reserve(true);
            }
        }
    }

    fn last_logged(&self) -> Option<Time> {
        let last = self.read(|records| Ok(records.first(Query::<AuditRecord>::all().reversed())?));
        Some(last.ok()??.entry().ok()?.at)
    }

    /// Runs `step` on every record that `due` finds. `step` must take the record out of that query.
    pub(super) async fn drain<R: Record + 'static>(
        &self,
        due: impl Fn(Time) -> Query<R> + Copy + Send + 'static,
        step: fn(&mut Tx, R) -> Result<()>,
    ) -> Result<usize> {
        let mut count = 0;
        while !self.0.stopping.is_cancelled() && self.read(|records| Ok(records.first(due(Time::now()))?.is_some()))? {
            let batch = self.write(move |tx| {
                let found = tx.list(due(tx.now), BATCH)?;
                let count = found.len();
                found.into_iter().try_for_each(|record| step(tx, record)).map(|()| count)
            });
            count += batch.await?;
        }
        Ok(count)
    }
}

/// Otherwise what was made due by the old clock would wait until the new one has caught up.
fn bring_forward(tx: &mut Tx, step: Duration) -> Result<()> {
    let now = tx.now;
    let is_ahead = |job: &Job| job.due_at().is_some_and(|due| due > now);
    let jobs = tx.each(Job::BY_DUE.all()).filter(|job| job.as_ref().map_or(true, is_ahead));
    for mut job in jobs.collect::<Result<Vec<_>, _>>()? {
        if let Stage::Ready(due) | Stage::Leased(Lease { until: due, .. }) = &mut job.stage {
            *due = now.max(*due - step);
        }
        tx.put(&job)?;
    }
    let deliveries = tx.each(Delivery::BY_STATE.under(key![OutboxState::Pending.as_str()]).from(now));
    for delivery in deliveries.collect::<Result<Vec<_>, _>>()? {
        tx.put(&Delivery { due_at: now.max(delivery.due_at - step), ..delivery })?;
    }
    Ok(())
}

fn expire_lease(tx: &mut Tx, mut job: Job) -> Result<()> {
    let mut session = tx.must_get(job.session)?;
    tx.fail(&mut session, &mut job, Some(Duration::ZERO))?;
    Ok(tx.put(&session)?)
}

fn wake(tx: &mut Tx, mut session: Session) -> Result<()> {
    let mut has_held_mail = tx.first(Quarantined::HELD_FOR_SESSION.under(key![session.id]))?.is_some();
    for message in thread::newest_first(tx, session.id).take(BATCH) {
        has_held_mail |= message?.outgoing().is_some_and(|sent| sent.status == SendStatus::Held);
    }
    match timing::on_wake(&session, has_held_mail, tx.now, &tx.config.sessions) {
        Wake::Close => tx.close(&mut session, None)?,
        Wake::Later(at) => session.wake_at = at,
        Wake::NoReply => {
            let about = About::Silence { since: session.last_mail_at };
            tx.enqueue(&mut session, JobKind::NoReply, about)?;
            session.wake_at = timing::next_wake(&session, tx.now, &tx.config.sessions);
        }
    }
    Ok(tx.put(&session)?)
}
