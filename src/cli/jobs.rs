//! `replygate jobs`: the queue from a shell.

use std::io;

use clap::{Args, Subcommand};
use reqwest::Method;

use super::{
    Common, Outcome, connect,
    list::Pages,
    mail,
    output::{self, say},
    report::{optional, when},
    values::seconds,
    worker::Worker,
};
use crate::{
    gateway::{Ack, Claim, Claimed, ClaimedJob, Extend, JobFilter, JobView, Nack},
    model::{JobId, JobState, SessionId},
};

#[derive(Subcommand)]
pub enum Jobs {
    /// Lease the next jobs
    Claim {
        /// At most this many, each of another session [default: 1]
        #[arg(long, value_name = "N")]
        max: Option<usize>,
        /// Wait this long for the first, up to 5m
        #[arg(long, value_name = "SPAN", value_parser = seconds)]
        wait: Option<u64>,
        /// How long they are yours [default: jobs.lease]
        #[arg(long, value_name = "SPAN", value_parser = seconds)]
        lease_for: Option<u64>,
    },
    /// Finish a job
    Ack {
        #[command(flatten)]
        held: Held,
        /// Queue `no_reply` if the session stays quiet for this long [default: sessions.no_reply_after]
        #[arg(long, value_name = "SPAN", value_parser = seconds)]
        wake_after: Option<u64>,
    },
    /// Give a job back, to come again later
    Nack {
        #[command(flatten)]
        held: Held,
        /// When it comes again [default: jobs.retry_after, doubling with each attempt]
        #[arg(long, value_name = "SPAN", value_parser = seconds)]
        delay: Option<u64>,
    },
    /// Keep a job for longer
    Extend {
        #[command(flatten)]
        held: Held,
        /// From now [default: jobs.lease]
        #[arg(long, value_name = "SPAN", value_parser = seconds)]
        lease_for: Option<u64>,
    },
    /// List jobs, newest first
    List {
        /// ready, leased, done or dead
        #[arg(long)]
        state: Option<JobState>,
        /// Only this session's
        #[arg(long, value_name = "ID")]
        session: Option<SessionId>,
        #[command(flatten)]
        pages: Pages,
    },
    /// Queue a dead job again (admin)
    Retry { id: JobId },
    /// Run a command for each job
    Run(Worker),
}

#[derive(Args)]
pub struct Held {
    id: JobId,
    /// As `jobs claim` gave it
    #[arg(long)]
    lease: String,
}

impl Jobs {
    pub async fn run(self, common: &Common) -> Outcome {
        let gateway = match self {
            Self::List { .. } => connect::either(common).await?,
            Self::Retry { .. } => connect::admin(common).await?,
            _ => connect::agent()?.into(),
        };
        let at = |id: JobId, verb: &str| format!("/v1/jobs/{id}/{verb}");
        match self {
            Self::Claim { max, wait, lease_for } => {
                let request =
                    gateway.post("/v1/jobs/claim", &Claim { max, wait_seconds: wait, lease_seconds: lease_for });
                common.ask(request, show_claimed).await
            }
            Self::Ack { held: Held { id, lease }, wake_after } => {
                let request = gateway.post(&at(id, "ack"), &Ack { lease, wake_after_seconds: wake_after });
                common.tell(request, &format!("Finished {id}.")).await
            }
            Self::Nack { held: Held { id, lease }, delay } => {
                let request = gateway.post(&at(id, "nack"), &Nack { lease, delay_seconds: delay });
                common.tell(request, &format!("Gave {id} back.")).await
            }
            Self::Extend { held: Held { id, lease }, lease_for } => {
                let request = gateway.post(&at(id, "extend"), &Extend { lease, lease_seconds: lease_for });
                common.tell(request, &format!("Extended the lease on {id}.")).await
            }
            Self::List { state, session, pages } => {
                let filter = JobFilter { state, session_id: session };
                let heads = ["ID", "CREATED", "KIND", "STATE", "ATTEMPTS", "AGENT", "SESSION"];
                pages.print(common, || gateway.get("/v1/jobs").query(&filter), heads, row).await
            }
            Self::Retry { id } => {
                common
                    .ask(gateway.request(Method::POST, &at(id, "retry")), |_: &JobView| say!("Queued {id} again."))
                    .await
            }
            Self::Run(worker) => worker.run(&gateway).await,
        }
    }
}

fn row(JobView { id, created_at, kind, state, attempts, agent, session_id, .. }: &JobView) -> [String; 7] {
    [id as &dyn ToString, &when(*created_at), kind, state, attempts, agent, session_id].map(ToString::to_string)
}

fn show_claimed(Claimed { jobs }: &Claimed) -> io::Result<()> {
    if jobs.is_empty() {
        return say!("No job is ready.");
    }
    jobs.iter().try_for_each(show)
}

fn show(job: &ClaimedJob) -> io::Result<()> {
    let bounce =
        job.bounce.as_ref().map(|bounce| format!("{}: {} {}", bounce.recipient, bounce.status, bounce.meaning));
    output::fields(&[
        ("Job", job.id.to_string()),
        ("Kind", format!("{}, attempt {}", job.kind, job.attempt)),
        ("Lease", job.lease.clone()),
        ("Until", when(job.lease_expires_at)),
        ("Session", job.session.id.to_string()),
        ("Message", optional(job.message.as_ref().map(|message| message.id))),
        ("Bounce", optional(bounce)),
        ("Note", optional(job.note.as_ref())),
        ("Quiet since", optional(job.quiet_since.map(when))),
        ("Answered by", optional(job.answered_by)),
    ])?;
    say!("")?;
    let Some(message) = &job.message else { return Ok(()) };
    mail::show(&message.reading, message.authentication.as_ref(), &message.reading.extracted_text)?;
    if let Some(offset) = message.next_offset {
        say!("\nFor the rest: replygate message show {} --offset {offset}", message.id)?;
    }
    say!("")
}
