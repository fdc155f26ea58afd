//! The use cases: one file for each thing that a user does. Every door calls these, and nothing below them.

mod addresses;
mod admit;
mod attempts;
mod audit;
mod claim;
mod deliver;
mod digest;
mod erase;
mod history;
mod inspect;
mod jobs;
mod login;
mod messages;
mod metrics;
mod order;
mod outbox;
mod prepare;
mod preview;
mod quarantine;
mod queue;
mod receive;
mod registry;
mod release;
mod rescan;
mod retention;
mod review;
mod send;
mod sessions;
mod status;
mod submit;
mod thread;
mod tokens;
mod upkeep;

use std::{
    collections::{BTreeMap, HashSet},
    ops::{Deref, DerefMut},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use aws_lc_rs::hmac;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use self::{
    audit::{AuditFilter, AuditReport},
    claim::{Claim, Claimed, ClaimedJob},
    deliver::{Attempt, Parcel},
    erase::Erased,
    inspect::{Inspected, Replayed, inspect, replay},
    jobs::{Ack, Extend, JobFilter, JobView, Nack},
    login::{LOGIN_PATH, LoginLink},
    messages::{AttachmentText, MessageView, Window},
    outbox::OutboxFilter,
    preview::{Apply, Previewed, PreviewedMessage},
    quarantine::{QuarantineDetail, QuarantineFilter, QuarantineItem},
    receive::{Addressee, Incoming, Outcome, Receipt},
    release::{BulkOutcome, Release, Released},
    rescan::Rescanned,
    retention::Pruned,
    review::{Mark, Note, ReviewDetail, ReviewItem},
    send::{Escalation, Sent},
    sessions::{Bind, OpenSession, SessionFilter, SessionView, UpdateSession},
    status::{HourOfVerdicts, Status},
    submit::Submission,
    thread::{Direction, SessionDetail, ThreadItem},
    tokens::{CreateToken, CredentialView, MintToken, NewToken},
};
use crate::{
    auth::{Authenticator, Signer},
    config::{self, Config, ConfigError},
    model::{AuditContent, AuditEntry, Code, MessageId, Refusal, Time},
    sanitize::Sanitizer,
    store::{Records, Signal, Store},
};

type Result<T, E = Refusal> = std::result::Result<T, E>;

/// The configuration and all that is made from it. A reload swaps it whole.
pub struct Settings {
    pub config: Config,
    sanitizer: Sanitizer,
    authenticator: Authenticator,
    signer: Option<Signer>,
    /// For each agent that has a webhook.
    pub webhook_keys: BTreeMap<String, Vec<hmac::Key>>,
}

impl Settings {
    pub fn load(config: Config) -> Result<Self, ConfigError> {
        let signer = config.dkim.as_ref().map(|dkim| {
            Signer::from_pem(&config::read_text(&dkim.key)?, &config.domain, &dkim.selector)
                .map_err(|error| ConfigError(format!("dkim.key {}: {error}", dkim.key.display())))
        });
        let webhooks = config.agents.iter().filter_map(|(name, agent)| Some((name, agent.webhook.as_ref()?)));
        let webhook_keys = webhooks.map(|(name, webhook)| Ok((name.clone(), webhook.keys(name)?)));
        Ok(Self {
            webhook_keys: webhook_keys.collect::<Result<_, _>>()?,
            signer: signer.transpose()?,
            sanitizer: Sanitizer::new(&config)?,
            authenticator: Authenticator::new(&config.dns)?,
            config,
        })
    }

    pub fn signer(&self) -> Option<&Signer> {
        self.signer.as_ref()
    }

    /// Outside text, made fit for the audit log or an error.
    pub fn scrub(&self, text: &str) -> String {
        self.sanitizer.scrub(text).into_owned()
    }

    /// The refusal of a malformed request may name the value that was wrong.
    pub fn scrub_refusal(&self, mut refusal: Refusal) -> Refusal {
        if refusal.code == Code::InvalidRequest {
            refusal.detail = self.scrub(&refusal.detail);
        }
        refusal
    }
}

#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    store: Store,
    settings: ArcSwap<Settings>,
    metrics: metrics::Metrics,
    stopping: CancellationToken,
    /// Deliveries that this process is attempting, whatever the clock says of their leases.
    in_flight: Mutex<HashSet<MessageId>>,
    texts: history::Texts,
    addresses: addresses::Addresses,
    /// Where `listen.http` really listens, once it does.
    http: OnceLock<config::Endpoint>,
}

impl Gateway {
    pub async fn open(config: Config) -> anyhow::Result<Self> {
        let settings = Settings::load(config)?;
        Ok(Self(Arc::new(Shared {
            store: Store::open(&settings.config).await?,
            addresses: addresses::Addresses::new(&settings.config),
            settings: ArcSwap::from_pointee(settings),
            metrics: metrics::Metrics::new(),
            stopping: CancellationToken::new(),
            in_flight: Mutex::default(),
            texts: history::Texts::new(),
            http: OnceLock::new(),
        })))
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.0.settings.load_full()
    }

    /// On an error the old settings stay in force.
    pub fn reload(&self, config: Config) -> Result<(), ConfigError> {
        let old = &self.settings().config;
        for (key, is_same) in [
            ("domain", old.domain == config.domain),
            ("data_dir", old.data_dir == config.data_dir),
            ("store", old.store == config.store),
        ] {
            if !is_same {
                return Err(ConfigError(format!("{key} cannot change while running: restart instead")));
            }
        }
        self.0.settings.store(Arc::new(Settings::load(config)?));
        Ok(())
    }

    /// Ends every long poll, now and from now on.
    pub fn stop_waiting(&self) {
        self.0.stopping.cancel();
    }

    fn read<T>(&self, work: impl FnOnce(&Records) -> Result<T>) -> Result<T> {
        self.0.store.read(work)
    }

    async fn write<T: Send + 'static>(&self, work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static) -> Result<T> {
        let settings = self.settings();
        self.0.store.write(move |records| work(&mut Tx { records, config: &settings.config, now: Time::now() })).await
    }

    /// Waits until what `next_due` finds is due. False if `deadline` or shutdown came first.
    async fn until_due(
        &self,
        signal: Signal<'_>,
        deadline: Option<Instant>,
        next_due: impl Fn(&Records) -> Result<Option<Time>>,
    ) -> Result<bool> {
        const LOOK_AGAIN: Duration = Duration::from_secs(2);
        let notify = self.0.store.listen(&signal);
        loop {
            // Made before looking, so that a commit in between is not missed.
            let notified = notify.notified();
            let wait = self.0.store.read(&next_due)?.map_or(LOOK_AGAIN, |due| due.since(Time::now()));
            let left = deadline.map_or(LOOK_AGAIN, |deadline| deadline.saturating_duration_since(Instant::now()));
            if wait.is_zero() || left.is_zero() {
                return Ok(wait.is_zero());
            }
            tokio::select! {
                () = notified => {}
                () = tokio::time::sleep(wait.min(left).min(LOOK_AGAIN)) => {}
                () = self.0.stopping.cancelled() => return Ok(false),
            }
        }
    }
}

/// A write transaction, with the time and the configuration that it runs under.
struct Tx<'a, 'r> {
    records: &'a mut Records<'r>,
    config: &'a Config,
    now: Time,
}

impl<'r> Deref for Tx<'_, 'r> {
    type Target = Records<'r>;

    fn deref(&self) -> &Self::Target {
        self.records
    }
}

impl DerefMut for Tx<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.records
    }
}

impl Tx<'_, '_> {
    /// Adds an entry to the audit chain.
    fn log(&mut self, entry: AuditEntry) -> Result<()> {
        self.log_with(entry, None)
    }

    fn log_with(&mut self, entry: AuditEntry, content: impl Into<Option<AuditContent>>) -> Result<()> {
        Ok(self.records.audit(AuditEntry { at: self.now, ..entry }, content.into())?)
    }
}

fn invalid(detail: impl std::fmt::Display) -> Refusal {
    Code::InvalidRequest.because(detail.to_string())
}

/// Each may hold a whole message several times over, and the runtime alone would run hundreds.
const OFF_THREAD_AT_ONCE: usize = 16;

/// Runs work that may take long away from the threads that serve connections.
pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    static TURNS: Semaphore = Semaphore::const_new(OFF_THREAD_AT_ONCE);
    let turn = TURNS.acquire().await;
    // The work keeps its turn even if its caller leaves.
    let apart = tokio::task::spawn_blocking(move || (work(), turn).0);
    apart.await.map_err(|_| Refusal::unfinished())?
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_so_much_work_runs_off_thread_at_once_though_its_callers_leave() {
        let gate = Arc::new(tokio::sync::RwLock::new(0));
        let closed = gate.write().await;
        for _ in 0..2 * OFF_THREAD_AT_ONCE {
            let gate = gate.clone();
            let work = off_thread(move || Ok(*gate.blocking_read()));
            assert!(tokio::task::unconstrained(work).now_or_never().is_none());
        }
        assert_eq!(Arc::strong_count(&gate), 1 + OFF_THREAD_AT_ONCE);
        drop(closed);
        assert_eq!(off_thread(|| Ok(7)).await, Ok(7));
    }
}
