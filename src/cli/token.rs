//! `replygate token`: credentials for agents and admins.

use clap::Subcommand;
use reqwest::Method;

use super::{
    Common, Outcome, connect,
    list::Pages,
    output::{joined, say},
    report::{optional, when},
    values::seconds,
};
use crate::{
    gateway::{CreateToken, CredentialView, NewToken},
    model::{CredentialId, Scope, SessionId},
};

#[derive(Subcommand)]
pub enum Token {
    /// Print a new token. It is shown only this once
    Create {
        /// The agent that it is for
        #[arg(long, value_name = "NAME", required_unless_present = "admin", requires = "scopes")]
        agent: Option<String>,
        /// Any of sessions, send, jobs and read, with commas between
        #[arg(long, value_delimiter = ',', value_name = "S,S")]
        scopes: Vec<Scope>,
        /// Confine it to this session
        #[arg(long, value_name = "ID")]
        session: Option<SessionId>,
        /// Make an admin's token instead
        #[arg(long, conflicts_with_all = ["agent", "scopes", "session"])]
        admin: bool,
        /// Let it expire, as in 12h or 90d [default: never]
        #[arg(long, value_name = "SPAN", value_parser = seconds)]
        ttl: Option<u64>,
        /// A note for `token list`
        #[arg(long)]
        label: Option<String>,
    },
    /// List the tokens, without their secrets
    List(Pages),
    /// End a token, and every token that was minted with it
    Revoke {
        /// As `token list` shows it
        id: CredentialId,
    },
}

impl Token {
    pub async fn run(self, common: &Common) -> Outcome {
        let gateway = connect::admin(common).await?;
        match self {
            Self::Create { agent, scopes, session, admin, ttl, label } => {
                let request = CreateToken { admin, agent, scopes, session_id: session, ttl_seconds: ttl, label };
                common.ask(gateway.post("/v1/tokens", &request), |new: &NewToken| say!("{}", new.token)).await
            }
            Self::List(pages) => {
                let heads = ["ID", "HOLDER", "SCOPES", "SESSION", "CREATED", "EXPIRES", "LABEL"];
                pages.print(common, || gateway.get("/v1/tokens"), heads, row).await
            }
            Self::Revoke { id } => {
                common
                    .tell(gateway.request(Method::DELETE, &format!("/v1/tokens/{id}")), &format!("Revoked {id}."))
                    .await
            }
        }
    }
}

fn row(token: &CredentialView) -> [String; 7] {
    [
        token.id.to_string(),
        token.agent.clone().unwrap_or_else(|| "(admin)".into()),
        joined(&token.scopes),
        optional(token.session_id),
        when(token.created_at),
        optional(token.expires_at.map(when)),
        optional(token.label.as_ref()),
    ]
}
