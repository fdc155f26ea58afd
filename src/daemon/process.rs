//! The daemon as a Unix service: signals, limits and systemd.

use std::time::Duration;

use anyhow::anyhow;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use super::Daemon;
use crate::config::{Config, ConfigError};

/// Runs until SIGTERM or SIGINT. SIGHUP calls `load` again.
pub async fn serve(load: impl Fn() -> Result<Config, ConfigError>) -> anyhow::Result<()> {
    // Before anything slow, as each of them would otherwise kill the process.
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    // If this fails, the doors shrink to fit and say so.
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));

    let mut daemon = Daemon::start(load()?).await?;
    for (door, address) in daemon.addresses() {
        tracing::info!(%door, %address, "listening");
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "ready");
    notify(&[NotifyState::Ready]);

    let watchdog = sd_notify::watchdog_enabled().filter(|period| !period.is_zero());
    let mut heartbeat = tokio::time::interval(watchdog.map_or(Duration::from_hours(1), |period| period / 2));
    let outcome = loop {
        tokio::select! {
            _ = terminate.recv() => break Ok(()),
            _ = interrupt.recv() => break Ok(()),
            _ = hangup.recv() => reload(&daemon, &load),
            _ = heartbeat.tick(), if watchdog.is_some() => notify(&[NotifyState::Watchdog]),
            // Better restarted than left running with a door or the outbox dead.
            ended = daemon.work.join_next() => break Err(anyhow!("background work ended unexpectedly: {ended:?}")),
        }
    };
    tracing::info!("stopping");
    notify(&[NotifyState::Stopping]);
    daemon.stop().await;
    tracing::info!("stopped");
    outcome
}

fn reload(daemon: &Daemon, load: impl Fn() -> Result<Config, ConfigError>) {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        notify(&[NotifyState::Reloading, now]);
    }
    let status = match load().and_then(|config| daemon.reload(config)) {
        Ok(()) => {
            tracing::info!("reloaded");
            String::new()
        }
        Err(error) => {
            tracing::error!(%error, "reload failed, the old settings stay in force");
            format!("Reload failed: {error}").replace('\n', " ")
        }
    };
    notify(&[NotifyState::Ready, NotifyState::Status(&status)]);
}

/// Does nothing outside systemd.
fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}
