//! The commands. Exit status: 0 done, 1 failed or found something, 2 bad usage or configuration.

mod audit;
mod backup;
mod connect;
mod doctor;
mod init;
mod inspect;
mod jobs;
mod list;
mod mail;
mod manual;
mod message;
mod outbox;
mod output;
mod postfix;
mod quarantine;
mod replay;
mod report;
mod review;
mod save;
mod saved;
mod scan;
mod send;
mod serve;
mod session;
mod status;
mod token;
mod values;
mod wiring;
mod worker;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Args, Parser, Subcommand};

use crate::config::{self, Config, ConfigError};

/// A mail gateway for AI agents: verified replies become jobs, and outgoing mail is checked before it leaves.
#[derive(Parser)]
#[command(name = "replygate", version)]
struct Cli {
    #[command(flatten)]
    common: Common,
    #[command(subcommand)]
    command: Command,
}

/// What every command takes.
#[derive(Args, Clone)]
#[command(next_help_heading = "Common options")]
struct Common {
    /// The configuration file [default: /etc/replygate/replygate.toml]
    #[arg(long, global = true, env = "REPLYGATE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Report in JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Play a conversation through a real gateway on loopback, then stay up for exploring
    Demo {
        /// Exit after the conversation
        #[arg(long)]
        once: bool,
    },
    /// Write a configuration and a DKIM key, and print the DNS records and Postfix lines
    Init(init::Init),
    /// Run the gateway
    Serve,
    /// Check the configuration, DNS records, keys, relay and Postfix wiring
    Doctor,
    /// Show mail as the gate and an agent would see it
    Inspect(inspect::Inspect),
    /// Run the sanitizer on saved or sent mail
    Scan(scan::Scan),
    /// Decide fixtures again, offline, under today's configuration
    Replay(replay::Replay),
    /// Count the jobs, held mail and deliveries
    Status,
    /// Create, list and revoke tokens
    #[command(subcommand)]
    Token(token::Token),
    /// Open, show, close and bind sessions
    #[command(subcommand)]
    Session(session::Session),
    /// Send, preview or escalate in a session
    Send(Box<send::Send>),
    /// Read a message or its attachments
    #[command(subcommand)]
    Message(message::Message),
    /// Claim and finish jobs, or run a command for each
    #[command(subcommand)]
    Jobs(jobs::Jobs),
    /// Serve MCP on standard input and output, for a running gateway
    Mcp,
    /// Explain, release, dismiss and export held and rejected mail
    #[command(subcommand)]
    Quarantine(quarantine::Quarantine),
    /// Approve or deny held sends
    #[command(subcommand)]
    Review(review::Review),
    /// List and retry deliveries
    #[command(subcommand)]
    Outbox(outbox::Outbox),
    /// Search, verify and export the audit log
    #[command(subcommand)]
    Audit(audit::Audit),
    /// Print a one-time link that signs in to the web page
    Login,
    /// Save the whole store, while mail keeps flowing
    Backup { file: PathBuf },
    /// Fill an empty store from a backup, while the gateway is stopped
    Restore { file: PathBuf },
    /// Remove now what the retention settings no longer keep
    Prune {
        /// Also remove what is older than this: 30d ago, a date, or RFC 3339
        #[arg(long, value_name = "TIME", value_parser = values::moment)]
        before: Option<crate::model::Time>,
    },
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    #[command(hide = true)]
    Manual { folder: PathBuf },
    /// Have Postfix retry the domain's deferred mail now
    #[command(hide = true)]
    FlushPostfix,
    /// Extract a document's text, as the gateway's own child process
    #[command(hide = true)]
    Extract,
}

/// A command that ran either is content, or has found something and said what.
type Outcome = anyhow::Result<ExitCode>;

fn exit_code(found_something: bool) -> ExitCode {
    if found_something { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

impl Common {
    fn config_path(&self) -> PathBuf {
        self.config.clone().unwrap_or_else(|| config::DEFAULT_PATH.into())
    }

    fn config(&self) -> Result<Config, ConfigError> {
        if self.config.is_none() && matches!(self.config_path().try_exists(), Ok(false)) {
            let path = config::DEFAULT_PATH;
            return Err(ConfigError(format!("{path} does not exist: run `replygate init`, or give --config FILE")));
        }
        Config::load(&self.config_path())
    }

    /// For commands that also work with no configuration at all. One that was named must exist.
    fn config_if_any(&self) -> Result<Option<Config>, ConfigError> {
        (self.config.is_some() || self.config_path().exists()).then(|| self.config()).transpose()
    }
}

async fn run(Cli { common, command }: Cli) -> Outcome {
    match command {
        Command::Demo { once } => crate::demo::run(once).await.map(|()| ExitCode::SUCCESS),
        Command::Init(command) => command.run(&common),
        Command::Doctor => doctor::run(&common).await,
        Command::Serve => serve::run(&common).await,
        Command::Inspect(command) => command.run(&common).await,
        Command::Scan(command) => command.run(&common).await,
        Command::Replay(command) => command.run(&common),
        Command::Status => status::status(&common).await,
        Command::Token(command) => command.run(&common).await,
        Command::Session(command) => command.run(&common).await,
        Command::Send(command) => command.run(&common).await,
        Command::Message(command) => command.run(&common).await,
        Command::Jobs(command) => command.run(&common).await,
        Command::Mcp => crate::mcp::serve_stdio(connect::agent()?).await.map(|()| ExitCode::SUCCESS),
        Command::Quarantine(command) => command.run(&common).await,
        Command::Review(command) => command.run(&common).await,
        Command::Outbox(command) => command.run(&common).await,
        Command::Audit(command) => command.run(&common).await,
        Command::Login => status::login(&common).await,
        Command::Backup { file } => backup::backup(&common, &file).await,
        Command::Restore { file } => backup::restore(&common, &file).await,
        Command::Prune { before } => status::prune(&common, before).await,
        Command::Completions { shell } => manual::completions(shell),
        Command::Manual { folder } => manual::pages(&folder),
        Command::FlushPostfix => postfix::flush(&common),
        Command::Extract => unreachable!("handled before the runtime starts"),
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    if matches!(cli.command, Command::Extract) {
        return crate::content::extract::child_main();
    }
    let wants_json = cli.common.json;
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli));
        // A blocked read of standard input must not keep the program alive.
        runtime.shutdown_timeout(std::time::Duration::from_secs(2));
        outcome
    });
    outcome.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        if let (true, Some(crate::client::Failure::Refused(problem))) = (wants_json, error.downcast_ref()) {
            _ = output::json(problem);
        }
        _ = writeln!(io::stderr(), "replygate: {}", output::block(&format!("{error:#}")));
        ExitCode::from(if error.is::<ConfigError>() { 2 } else { 1 })
    })
}
