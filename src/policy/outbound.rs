//! The outbound gate, in the order of its table. A retry and the draft's validity are judged before [`decide`].

use crate::{
    config::{Agent, Config, Limits},
    model::{
        Action, Address, Binding, Caller, Code, DAY, Finding, Refusal, Retry, Scope, SendStatus, Session, SessionState,
        Time, Usage,
    },
    policy::access,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Direct,
    Preview,
    Apply,
    /// To the operators, so exempt from allowlist, binding and turn.
    Escalation,
}

/// The first row: the credential may send, by this route.
pub fn authorize<'a>(caller: &Caller, route: Route, config: &'a Config) -> Result<&'a Agent, Refusal> {
    let agent = config.agents.get(access::agent(caller, Scope::Send)?);
    let agent = agent.ok_or_else(|| Code::Forbidden.because("This agent is no longer configured. Ask an operator."))?;
    if config.relay.is_none() {
        return Err(Code::SendingDisabled.because("No relay is configured. Ask an operator to set relay.url."));
    }
    if route == Route::Escalation && config.operators.is_empty() {
        return Err(Code::SendingDisabled.because("No operators are configured, so there is nobody to escalate to."));
    }
    if route == Route::Direct && agent.require_preview {
        return Err(
            Code::PreviewRequired.because("This agent must preview a draft, then apply its confirmation token.")
        );
    }
    Ok(agent)
}

pub fn over_mcp(config: &Config) -> Result<(), Refusal> {
    let detail = "Sending over MCP is switched off, so nothing was sent. An operator can set mcp.allow_send = true.";
    if config.mcp.allow_send { Ok(()) } else { Err(Code::SendingDisabled.because(detail)) }
}

/// A retry gets the first answer.
pub fn repeat(first: &Retry, draft_hash: &str, is_same_session: bool) -> Result<SendStatus, Refusal> {
    if first.draft == draft_hash && is_same_session {
        return Ok(first.answer);
    }
    Err(Code::IdempotencyConflict
        .because("This key already sent a different draft. Repeat that one, or use a new key."))
}

pub struct Send<'a> {
    pub now: Time,
    pub route: Route,
    pub config: &'a Config,
    pub agent: &'a Agent,
    pub session: &'a Session,
    pub recipients: &'a [Address],
    pub usage: &'a Usage,
    /// How many of the recipients' domains the agent has never written to.
    pub new_domains: usize,
    /// A recipient that another session of the agent awaits.
    pub awaited_elsewhere: Option<&'a Address>,
}

/// Leave to send.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Permit {
    pub status: SendStatus,
    /// The binding that a first send makes.
    pub binds: Option<Binding>,
}

pub fn decide(send: &Send, findings: &[Finding], is_content_policy: fn(&str) -> bool) -> Result<Permit, Refusal> {
    let mut binds = None;
    if send.route != Route::Escalation {
        allowed(send.recipients, send.agent, send.config)?;
        binds = bound(send.recipients, send.session, send.config)?;
    }
    not_closed(send.session)?;
    if send.route != Route::Escalation {
        turn(send)?;
    }
    budgets(send)?;
    content(findings, is_content_policy)?;
    let after_complaint = send.session.review_next_send && send.route != Route::Escalation;
    let is_held = after_complaint || Finding::strictest(findings) == Some(Action::Hold);
    Ok(Permit { status: if is_held { SendStatus::Held } else { SendStatus::Queued }, binds })
}

/// Things may have changed while a send was held.
pub fn approve(recipients: &[Address], is_escalation: bool, session: &Session, config: &Config) -> Result<(), Refusal> {
    let gone =
        |what: &str| Code::RecipientNotAllowed.because(format!("{what} is no longer configured. Deny this send."));
    if !is_escalation {
        allowed(recipients, config.agents.get(&session.agent).ok_or_else(|| gone("The agent"))?, config)?;
        bound(recipients, session, config)?;
    } else if !recipients.iter().all(|recipient| config.operators.contains(recipient)) {
        return Err(gone("One of these operators"));
    }
    not_closed(session)
}

fn allowed(recipients: &[Address], agent: &Agent, config: &Config) -> Result<(), Refusal> {
    // Mail to our own domain would let agents wake each other without end.
    match recipients.iter().find(|address| !agent.may_write_to(address) || address.domain() == &config.domain) {
        Some(address) => Err(Code::RecipientNotAllowed
            .because(format!("This agent may not write to {address}. Leave that recipient out, or escalate."))),
        None => Ok(()),
    }
}

fn bound(recipients: &[Address], session: &Session, config: &Config) -> Result<Option<Binding>, Refusal> {
    let providers = &config.providers;
    if let (true, Some(first)) = (session.binds_on_send, recipients.first()) {
        let binding = Binding::around(first, providers);
        if recipients.iter().all(|other| other.domain() == first.domain() && binding.covers(other, providers)) {
            return Ok(Some(binding));
        }
        return Err(Code::RecipientNotBound.because(
            "A first send binds the session to one domain, or to one address at a shared provider. \
             Write to one party, and open a session for each other.",
        ));
    }
    match recipients.iter().find(|address| !session.may_write_to(address, providers)) {
        Some(address) => Err(Code::RecipientNotBound.because(format!(
            "This session cannot write to {address}. Leave that recipient out, or escalate so that an admin can bind it."
        ))),
        None => Ok(None),
    }
}

fn not_closed(session: &Session) -> Result<(), Refusal> {
    if session.state() == SessionState::Closed {
        return Err(Code::SessionClosed.because("The session is closed. Reopen it, or open a new one."));
    }
    Ok(())
}

fn turn(send: &Send) -> Result<(), Refusal> {
    if send.session.state() == SessionState::AwaitingReply {
        return Err(
            Code::AwaitingReply.because("It is not your turn. Stop now: a job will wake you when there is news.")
        );
    }
    not_awaited(send.awaited_elsewhere)
}

/// One session of an agent at a time awaits an address.
pub fn not_awaited(elsewhere: Option<&Address>) -> Result<(), Refusal> {
    match elsewhere {
        Some(address) => Err(Code::AwaitingReply.because(format!(
            "Another session already awaits a reply from {address}. Wait for it, or close that session."
        ))),
        None => Ok(()),
    }
}

fn budgets(send: &Send) -> Result<(), Refusal> {
    let Send { now, agent, usage, .. } = *send;
    let daily = |name: &str, used: u32, wanted: usize, most: u32| {
        if wanted <= most.saturating_sub(used) as usize {
            return Ok(());
        }
        let tomorrow = now.floor(DAY) + DAY;
        let detail = format!("The budget {name} ({most}) is used up. Try again at {tomorrow}.");
        Err(Refusal { retry_after: Some(tomorrow.since(now)), ..Code::BudgetExceeded.because(detail) })
    };
    if send.route == Route::Escalation {
        return daily("escalations_per_day", usage.escalations.on(now), 1, agent.escalations_per_day);
    }
    if send.session.sends >= agent.sends_per_session {
        return Err(Code::BudgetExceeded.because(format!(
            "The budget sends_per_session ({}) is used up, and never renews. Escalate, or close the session.",
            agent.sends_per_session
        )));
    }
    daily("sends_per_day", usage.sends.on(now), 1, agent.sends_per_day)?;
    daily("new_domains_per_day", usage.new_domains.on(now), send.new_domains, agent.new_domains_per_day)
}

/// A preview uses no other budget, yet its draft is stored. `waiting` is the size of those stored before it.
pub fn room_for_preview(waiting: u64, limits: &Limits) -> Result<(), Refusal> {
    let most = limits.preview_bytes_per_session;
    if waiting < most {
        return Ok(());
    }
    Err(Code::BudgetExceeded.because(format!(
        "The budget preview_bytes_per_session ({most}) is used up. Apply an earlier preview, or wait until they expire."
    )))
}

fn content(findings: &[Finding], is_content_policy: fn(&str) -> bool) -> Result<(), Refusal> {
    let blocking: Vec<_> = findings.iter().filter(|finding| finding.action == Action::Block).collect();
    if blocking.is_empty() {
        return Ok(());
    }
    let is_policy = blocking.iter().all(|finding| is_content_policy(&finding.rule));
    let code = if is_policy { Code::PolicyViolation } else { Code::SensitiveContent };
    let places: Vec<_> =
        blocking.iter().take(10).map(|finding| format!("{} in {}", finding.rule, finding.location)).collect();
    let detail =
        format!("Nothing was sent, because of {}. Remove that and send again, or escalate.", places.join(", "));
    Err(Refusal { findings: findings.to_vec(), ..code.because(detail) })
}
