//! `replygate jobs run`: a command for each job, with the job's lease kept alive around it.

use std::{
    ffi::OsString,
    io,
    process::{ExitCode, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde::Serialize;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    Outcome, exit_code,
    output::warn,
    values::{seconds, some_seconds},
};
use crate::{
    client::{Call, Client, Failure, TOKEN_VARIABLE},
    gateway::{Ack, Claim, Claimed, ClaimedJob, Extend, Nack},
    model::DAY,
};

const POLL: Duration = Duration::from_secs(25);
const RECONNECT: Duration = Duration::from_millis(500);
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Worker {
    /// Stop after one job, with status 1 unless it was acknowledged
    #[arg(long)]
    once: bool,
    /// Stop when no job has come for this long [default: never]
    #[arg(long, value_name = "SPAN", value_parser = seconds)]
    wait: Option<u64>,
    /// Stop a command that runs for longer, and give its job back
    #[arg(long, value_name = "SPAN", value_parser = some_seconds, default_value = "1h")]
    timeout: u64,
    /// The lease, which is renewed while the command runs. A restart of the gateway must fit in two thirds of it
    #[arg(long, value_name = "SPAN", value_parser = seconds, default_value = "2m")]
    lease_for: u64,
    /// Queue `no_reply` if a session stays quiet for this long after its job [default: sessions.no_reply_after]
    #[arg(long, value_name = "SPAN", value_parser = seconds)]
    wake_after: Option<u64>,
    /// Gets the job as JSON on standard input and the job's token in REPLYGATE_TOKEN. Exit 0 acknowledges
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

fn on_signals() -> io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move { signal.recv().await.map(|()| stop.cancel()) });
    }
    Ok(stop)
}

impl Worker {
    pub async fn run(self, gateway: &Client) -> Outcome {
        // Or the command could read our own, stronger token in /proc.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_dumpable(false)?;
        let stop = on_signals()?;
        while let Some(job) = stop.run_until_cancelled(self.next_job(gateway)).await.transpose()?.flatten() {
            let is_done = self.handle(gateway, &job, &stop).await?;
            if self.once {
                return Ok(exit_code(!is_done));
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    /// `None` once `--wait` has passed. It outlasts a gateway that is away, but not a token that is refused.
    async fn next_job(&self, gateway: &Client) -> Result<Option<ClaimedJob>, Failure> {
        let (started, mut was_away) = (Instant::now(), false);
        let left = || self.wait.map_or(POLL, |wait| Duration::from_secs(wait).saturating_sub(started.elapsed()));
        loop {
            let wait_seconds = Some(left().min(POLL).as_secs());
            let claim = Claim { max: Some(1), wait_seconds, lease_seconds: Some(self.lease_for) };
            match gateway.post("/v1/jobs/claim", &claim).timeout(2 * POLL).answer().await {
                Ok(Claimed { mut jobs }) if !jobs.is_empty() || left().is_zero() => return Ok(jobs.pop()),
                Ok(_) => was_away = false,
                Err(failure) if !failure.is_temporary() || left().is_zero() => return Err(failure),
                Err(failure) if !std::mem::replace(&mut was_away, true) => warn(&format!("{failure}; trying again")),
                Err(_) => {}
            }
            sleep(RECONNECT).await;
        }
    }

    /// Whether the job was acknowledged.
    async fn handle(&self, gateway: &Client, job: &ClaimedJob, stop: &CancellationToken) -> Result<bool> {
        let length = Duration::from_secs(self.lease_for).min(DAY);
        let mut lease = Lease { gateway, job, length, ends: Instant::now() + length };
        let give_back = |delay_seconds| Nack { lease: job.lease.clone(), delay_seconds };
        let mut child = match self.start(job) {
            Ok(child) => child,
            Err(error) => {
                _ = lease.call("nack", &give_back(Some(0))).await;
                return Err(error);
            }
        };
        let cut_short = async {
            _ = timeout(Duration::from_secs(self.timeout), stop.cancelled()).await;
        };
        let (status, was_cut_short) = tokio::select! {
            ended = wait(&mut child, cut_short) => ended?,
            failure = lease.keep() => {
                warn(&format!("{}: the lease is lost, so the command is stopped: {failure}", job.id));
                return Ok(end(&mut child).await.map(|_| false)?);
            }
        };
        // A command that was told to stop may exit with 0 and still not have done its work.
        let is_done = status.success() && !was_cut_short;
        let (reported, outcome) = if is_done {
            let ack = Ack { lease: job.lease.clone(), wake_after_seconds: self.wake_after };
            (lease.call("ack", &ack).await, "done".into())
        } else {
            let why = if was_cut_short { "the command was stopped".into() } else { status.to_string() };
            (lease.call("nack", &give_back(stop.is_cancelled().then_some(0))).await, format!("given back ({why})"))
        };
        let problem = reported.as_ref().err().map(|failure| format!(", but the gateway did not confirm it: {failure}"));
        warn(&format!("{} ({}): {outcome}{}", job.id, job.kind, problem.unwrap_or_default()));
        Ok(is_done && reported.is_ok())
    }

    fn start(&self, job: &ClaimedJob) -> Result<Child> {
        let (program, arguments) = self.command.split_first().context("name a command")?;
        let input = serde_json::to_string(job)? + "\n";
        let mut command = Command::new(program);
        // A group of its own, so that stopping it stops whatever it started.
        command.args(arguments).env(TOKEN_VARIABLE, &job.token).stdin(Stdio::piped()).process_group(0);
        let mut child = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
        if let Some(mut pipe) = child.stdin.take() {
            // The command is free not to read it.
            tokio::spawn(async move { pipe.write_all(input.as_bytes()).await });
        }
        Ok(child)
    }
}

/// The child's status, and whether `cut_short` ended it.
async fn wait(child: &mut Child, cut_short: impl Future<Output = ()>) -> io::Result<(ExitStatus, bool)> {
    tokio::select! {
        biased;
        status = child.wait() => Ok((status?, false)),
        () = cut_short => Ok((end(child).await?, true)),
    }
}

async fn end(child: &mut Child) -> io::Result<ExitStatus> {
    if let Some(group) = child.id().map(|id| Pid::from_raw(id.cast_signed())) {
        _ = killpg(group, Signal::SIGTERM);
        _ = timeout(GRACE, child.wait()).await;
        _ = killpg(group, Signal::SIGKILL);
    }
    child.wait().await
}

struct Lease<'a> {
    gateway: &'a Client,
    job: &'a ClaimedJob,
    length: Duration,
    /// By our own clock, since the gateway's may differ.
    ends: Instant,
}

impl Lease<'_> {
    /// Renews the lease for as long as that works.
    async fn keep(&mut self) -> Failure {
        let extend = Extend { lease: self.job.lease.clone(), lease_seconds: Some(self.length.as_secs()) };
        loop {
            sleep(self.length / 3).await;
            match self.call("extend", &extend).await {
                Ok(asked_at) => self.ends = asked_at + self.length,
                Err(failure) => return failure,
            }
        }
    }

    /// Tries until the lease ends, and returns when the request that worked was made.
    async fn call(&self, verb: &str, body: &impl Serialize) -> Result<Instant, Failure> {
        let path = format!("/v1/jobs/{}/{verb}", self.job.id);
        let attempts = async {
            loop {
                let asked_at = Instant::now();
                match self.gateway.post(&path, body).done().await {
                    Err(failure) if failure.is_temporary() => sleep(RECONNECT).await,
                    answer => return answer.map(|_| asked_at),
                }
            }
        };
        let ran_out = |_| Failure::Unanswered("the gateway did not answer before the lease ended".into());
        timeout_at(self.ends, attempts).await.map_err(ran_out)?
    }
}
