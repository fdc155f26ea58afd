//! `replygate doctor`. Each topic gathers facts first, and then judges them with pure functions.

mod files;
mod postfix;
mod records;

use std::io::ErrorKind;

use nix::unistd::geteuid;
use serde::Serialize;
use tokio::net::UnixStream;

use super::{
    Common, Outcome, exit_code,
    output::{self, say},
    postfix::Postfix,
    wiring,
};
use crate::{
    auth::Resolver,
    client::{Call, Client},
    config::{Config, ConfigError, Endpoint},
    gateway::Settings,
    model::MINUTE,
    net::{Access, tls},
    relay::Route,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// Mail flows, or it could not be checked.
    Warning,
    Problem,
}

#[derive(Debug, Serialize)]
struct Verdict {
    status: Level,
    detail: String,
    fix: Option<String>,
}

fn ok(detail: impl Into<String>) -> Verdict {
    Verdict { status: Level::Ok, detail: detail.into(), fix: None }
}

fn warning(detail: impl Into<String>, fix: impl Into<String>) -> Verdict {
    Verdict { status: Level::Warning, detail: detail.into(), fix: Some(fix.into()) }
}

fn problem(detail: impl Into<String>, fix: impl Into<String>) -> Verdict {
    Verdict { status: Level::Problem, ..warning(detail, fix) }
}

/// Verdicts, each under the name of its check.
type Checks = Vec<(&'static str, Verdict)>;

#[derive(Serialize)]
struct Report<'a> {
    ok: bool,
    checks: Vec<Check<'a>>,
    /// The shell commands, when a fix asks for them.
    postfix: Option<String>,
}

#[derive(Serialize)]
struct Check<'a> {
    name: &'a str,
    #[serde(flatten)]
    verdict: &'a Verdict,
}

pub async fn run(common: &Common) -> Outcome {
    let config = common.config()?;
    let settings = load(&config);
    let postfix = Postfix::ask(&config.domain);

    let mut checks = vec![("configuration", configuration(&config, settings.as_ref().err()))];
    let signer = settings.as_ref().ok().and_then(Settings::signer);
    let resolver = Resolver::new(&config.dns)?;
    checks.extend(records::Facts::gather(&resolver, &config, signer, postfix.as_ref().ok()).await.judge());
    checks.push(("gateway", gateway(&config).await?));
    checks.extend(files::Facts::gather(&config, postfix.as_ref().ok()).judge());
    checks.push(("relay", relay(&config).await));
    checks.extend(postfix::judge(&config, &postfix));

    let needs_lines = checks.iter().any(|(_, verdict)| verdict.fix.as_deref() == Some(postfix::RUN_THE_LINES));
    let report = Report {
        ok: checks.iter().all(|(_, verdict)| verdict.status != Level::Problem),
        checks: checks.iter().map(|(name, verdict)| Check { name, verdict }).collect(),
        postfix: postfix.ok().filter(|_| needs_lines).and_then(|found| wiring::postfix_lines(&config, found.queue())),
    };
    if common.json { output::json(&report) } else { print(&report) }?;
    Ok(exit_code(!report.ok))
}

/// All that `serve` would read before it listens.
fn load(config: &Config) -> Result<Settings, ConfigError> {
    config.tls.as_ref().map(tls::server_config).transpose()?;
    Access::new(&config.listen)?;
    Settings::load(config.clone())
}

fn configuration(config: &Config, fault: Option<&ConfigError>) -> Verdict {
    let listen = &config.listen;
    if let Some(fault) = fault {
        let unless = if geteuid().is_root() { "" } else { " If only this user cannot read it, run doctor as root." };
        problem(fault.to_string(), format!("Correct that setting or file: the gateway will not start with it.{unless}"))
    } else if listen.smtp.is_none() && listen.milter.is_none() && listen.lmtp.is_none() {
        problem("No listener takes mail", "Set listen.milter and listen.lmtp for Postfix, or listen.smtp to be the MX.")
    } else if config.agents.is_empty() {
        problem("There is no agent", "Add [agents.NAME] with its allow list.")
    } else if config.operators.is_empty() {
        warning("Nobody gets escalations, or hears of held mail", "Set operators = [\"ADDRESS\"].")
    } else {
        ok(format!("{}, for {}", config.domain, output::joined(config.agents.keys())))
    }
}

async fn gateway(config: &Config) -> Result<Verdict, ConfigError> {
    let socket = config.admin_socket();
    let reached = UnixStream::connect(&socket).await.map(drop);
    Ok(match reached.map_err(|error| error.kind()) {
        Err(ErrorKind::PermissionDenied) => warning("This user cannot reach it", "Run doctor as root."),
        Err(_) => warning("It is not running", "Run: systemctl start replygate (or replygate serve)"),
        Ok(()) => match Client::on_socket(&socket)?.get("/healthz").timeout(MINUTE).done().await {
            Ok(_) => ok("It is running"),
            Err(failure) => problem(failure.to_string(), "Check the space in data_dir, or the database."),
        },
    })
}

async fn relay(config: &Config) -> Verdict {
    let fix = "Start Postfix, or set relay.url, username and password_file as your hosted relay gives them.";
    let (relay, route) = match (&config.relay, Route::new(config)) {
        (Some(relay), Ok(Some(route))) => (relay, route),
        (_, Err(fault)) => return problem(fault.0, fix),
        _ => return warning("With no relay, every send is refused", "Set relay.url."),
    };
    let port = relay.url.port().unwrap_or(25);
    if relay.is_loopback() && matches!(config.listen.smtp, Some(Endpoint::Tcp(own)) if own.port() == port) {
        return problem("relay.url is the gateway's own listen.smtp, which never relays", fix);
    }
    route.check().await.map_or_else(|fault| problem(fault, fix), |()| ok(format!("{} answers", relay.url)))
}

fn print(report: &Report) -> std::io::Result<()> {
    for Check { name, verdict } in &report.checks {
        let mark = match verdict.status {
            Level::Ok => "ok",
            Level::Warning => "warn",
            Level::Problem => "FAIL",
        };
        say!("{mark:4}  {name:17}  {}", output::line(&verdict.detail))?;
        verdict.fix.iter().try_for_each(|fix| say!("{:25}-> {}", "", output::line(fix)))?;
    }
    report.postfix.iter().try_for_each(|lines| say!("\n== The Postfix lines\n\n{lines}"))
}
