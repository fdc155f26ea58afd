//! `replygate session`: conversations, for agents and for admins.

use std::io;

use clap::Subcommand;
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Common, Outcome, connect,
    list::{Pages, Table},
    output::{self, joined, say},
    report::{optional, when},
    values::{self, seconds},
};
use crate::{
    api::Unbind,
    gateway::{
        Bind, Erased, MintToken, NewToken, OpenSession, SessionDetail, SessionFilter, SessionView, UpdateSession,
    },
    model::{Paging, Party, Scope, SendStatus, SessionId, SessionState},
};

#[derive(Subcommand)]
pub enum Session {
    /// Open a session
    Open {
        /// A domain or an address that may take part [default: the domain of the first send]
        #[arg(long, value_delimiter = ',', value_name = "PARTY")]
        bind: Vec<Party>,
        /// Comes back with each job, and never leaves in mail
        #[arg(long, value_name = "JSON", value_parser = values::json)]
        context: Option<Value>,
        /// Your own name for it. Opening it again returns the same session
        #[arg(long, value_name = "NAME")]
        external_id: Option<String>,
    },
    /// List sessions, newest first
    List {
        /// open, awaiting_reply or closed
        #[arg(long)]
        state: Option<SessionState>,
        /// Only this agent's
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        /// Only the one that was opened under this name
        #[arg(long, value_name = "NAME")]
        external_id: Option<String>,
        /// Only those with a binding that contains this text
        #[arg(long, value_name = "TEXT")]
        bind: Option<String>,
        #[command(flatten)]
        pages: Pages,
    },
    /// Show a session and its thread
    Show {
        /// A confined token implies it
        id: Option<SessionId>,
        /// Show the messages before those of an earlier `show`
        #[arg(long, allow_hyphen_values = true)]
        cursor: Option<String>,
    },
    /// Replace a session's context
    Update {
        id: SessionId,
        /// The new context
        #[arg(long, value_name = "JSON", value_parser = values::json)]
        context: Value,
    },
    /// Close a session. Its jobs and held mail stay
    Close { id: SessionId },
    /// Open a closed session again
    Reopen { id: SessionId },
    /// Print a token that is confined to one session, for a model to hold
    Token {
        id: SessionId,
        /// Any of your own scopes, with commas between
        #[arg(long, value_delimiter = ',', value_name = "S,S", required = true)]
        scopes: Vec<Scope>,
        /// How long it lasts [default: 1d]
        #[arg(long, value_name = "SPAN", value_parser = seconds)]
        ttl: Option<u64>,
    },
    /// Let a domain or an address take part (admin)
    Bind {
        id: SessionId,
        party: Party,
        /// Take its mail, but do not let the agent write to it
        #[arg(long)]
        receive_only: bool,
    },
    /// Remove a binding (admin)
    Unbind { id: SessionId, party: Party },
    /// Close a session and remove its mail, jobs, context and audit content for good (admin)
    Erase { id: SessionId },
}

impl Session {
    pub async fn run(self, common: &Common) -> Outcome {
        let gateway = match self {
            Self::Open { .. } | Self::Token { .. } => connect::agent()?.into(),
            Self::Bind { .. } | Self::Unbind { .. } | Self::Erase { .. } => connect::admin(common).await?,
            _ => connect::either(common).await?,
        };
        let at = |id: SessionId, rest: &str| format!("/v1/sessions/{id}{rest}");
        let request = match self {
            Self::Open { bind, context, external_id } => {
                gateway.post("/v1/sessions", &OpenSession { bind, context, external_id })
            }
            Self::Update { id, context } => {
                let request = gateway.request(Method::PATCH, &at(id, "")).json(&UpdateSession { context });
                return common.ask(request, |detail: &SessionDetail| show(&detail.session)).await;
            }
            Self::Close { id } => gateway.request(Method::POST, &at(id, "/close")),
            Self::Reopen { id } => gateway.request(Method::POST, &at(id, "/reopen")),
            Self::Bind { id, party, receive_only } => gateway.post(&at(id, "/bind"), &Bind { party, receive_only }),
            Self::Unbind { id, party } => gateway.post(&at(id, "/unbind"), &Unbind { party }),
            Self::List { state, agent, external_id, bind, pages } => {
                let filter = SessionFilter { state, external_id, agent, bind };
                let heads = ["ID", "AGENT", "STATE", "LAST MAIL", "EXTERNAL ID", "BOUND"];
                return pages.print(common, || gateway.get("/v1/sessions").query(&filter), heads, row).await;
            }
            Self::Show { id, cursor } => {
                let path = at(values::session(&gateway, id).await?, "");
                return common.ask(gateway.get(&path).query(&Paging { cursor, limit: None }), show_thread).await;
            }
            Self::Token { id, scopes, ttl } => {
                let request = gateway.post(&at(id, "/tokens"), &MintToken { scopes, ttl_seconds: ttl });
                return common.ask(request, |new: &NewToken| say!("{}", new.token)).await;
            }
            Self::Erase { id } => {
                return common.ask(gateway.request(Method::POST, &at(id, "/erase")), show_erased).await;
            }
        };
        common.ask(request, show).await
    }
}

fn bindings(session: &SessionView) -> String {
    let note = |party| if session.receive_only.contains(party) { " (receive only)" } else { "" };
    joined(session.bind.iter().map(|party| format!("{party}{}", note(party))))
}

fn row(session: &SessionView) -> [String; 6] {
    let SessionView { id, agent, state, last_mail_at, external_id, .. } = session;
    let external_id = optional(external_id.as_ref());
    [id.to_string(), agent.clone(), state.to_string(), when(*last_mail_at), external_id, bindings(session)]
}

fn show(session: &SessionView) -> io::Result<()> {
    output::fields(&[
        ("Session", session.id.to_string()),
        ("Agent", session.agent.clone()),
        ("Address", session.address.to_string()),
        ("State", session.state.to_string()),
        ("Bound", bindings(session)),
        ("External id", optional(session.external_id.as_ref())),
        ("Context", optional((session.context != json!({})).then_some(&session.context))),
        ("Opened", when(session.created_at)),
    ])
}

fn show_thread(SessionDetail { session, thread, earlier, held }: &SessionDetail) -> io::Result<()> {
    show(session)?;
    if held.count > 0 {
        say!("\nWaiting for an admin: {} ({})", held.count, joined(&held.reasons))?;
    }
    say!("")?;
    let rows = thread.iter().map(|item| {
        let (way, party) = match item.status {
            // It stays `queued` after it has left, and each recipient has the news.
            Some(SendStatus::Queued) => {
                ("outgoing", joined(item.recipients.iter().map(|to| format!("{} ({})", to.address, to.status))))
            }
            Some(status) => (status.as_str(), joined(item.recipients.iter().map(|to| &to.address))),
            None => (item.direction.as_str(), optional(item.from.as_ref())),
        };
        [item.id.to_string(), when(item.at), way.into(), party, item.subject.clone()]
    });
    say!("{}", Table::new(["MESSAGE", "TIME", "STATUS", "FROM OR TO", "SUBJECT"]).lines(rows).trim_end())?;
    earlier.iter().try_for_each(|cursor| say!("For earlier messages add --cursor {}", output::line(cursor)))
}

fn show_erased(Erased { messages, quarantined, audit_entries }: &Erased) -> io::Result<()> {
    say!("Erased. Messages: {messages}; in quarantine: {quarantined}; audit entries emptied: {audit_entries}.")
}
