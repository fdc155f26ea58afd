//! The terms that the rows of the table are written in.

use crate::{
    config::{Agent, Config},
    model::{Address, Case, DmarcPolicy, Domain, Head, LinkHeader, MatchedBy, MessageKind, SessionSnapshot, Status},
};

/// What a recipient is, as far as the configuration alone can tell.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mailslot {
    Foreign,
    Postmaster,
    /// An agent's plain address.
    Agent(String),
    /// Any other local part at our domain, in lower case. It may be a session's.
    Other(String),
}

impl Mailslot {
    pub fn of(recipient: &str, config: &Config) -> Self {
        // RFC 5321 section 4.5.1: postmaster needs no domain.
        let local = match recipient.rsplit_once('@') {
            None if recipient.eq_ignore_ascii_case("postmaster") => return Self::Postmaster,
            Some((local, domain)) if domain.parse::<Domain>().is_ok_and(|domain| domain == config.domain) => local,
            _ => return Self::Foreign,
        };
        let local = Address::unquote(local).to_ascii_lowercase();
        match local.as_str() {
            "postmaster" | "abuse" => Self::Postmaster,
            name if config.agents.contains_key(name) => Self::Agent(local),
            _ => Self::Other(local),
        }
    }

    /// The agent, if this is its plain address and mail there may open sessions.
    pub fn open_inbox<'a>(&self, config: &'a Config) -> Option<&'a Agent> {
        let Self::Agent(name) = self else { return None };
        config.agents.get(name).filter(|agent| agent.open_inbox)
    }

    /// The same for one message. Robots open no sessions: that is how two of them end up answering each other.
    pub fn open_inbox_for<'a>(&self, head: &Head, config: &'a Config) -> Option<&'a Agent> {
        self.open_inbox(config).filter(|_| head.kind == MessageKind::Reply)
    }
}

/// How far the From address can be believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Dkim,
    Spf,
    Unverified,
    /// DMARC fails under a reject or quarantine policy.
    Forged,
}

#[derive(Clone)]
pub struct Facts<'a> {
    pub head: &'a Head,
    pub size: usize,
    pub case: &'a Case,
    pub config: &'a Config,
    pub slot: Mailslot,
    pub session: Option<&'a SessionSnapshot>,
    /// The agent, if the message asks its open inbox for a new session.
    pub inbox: Option<&'a Agent>,
    pub standing: Standing,
}

impl<'a> Facts<'a> {
    pub fn new(head: &'a Head, size: usize, case: &'a Case, config: &'a Config) -> Self {
        let slot = Mailslot::of(&case.recipient, config);
        let session = case.registry.session.as_ref().filter(|session| config.agents.contains_key(&session.agent));
        let is_linked = session.is_some_and(|session| session.matched_by != MatchedBy::Domain);
        let inbox = slot.open_inbox_for(head, config).filter(|_| !is_linked);
        let session = session.filter(|_| inbox.is_none());
        let mut facts = Self { head, size, case, config, slot, session, inbox, standing: Standing::Unverified };
        facts.standing = facts.standing_if(|status| status == Status::Pass);
        facts
    }

    pub fn sender(&self) -> Option<&'a Address> {
        self.head.from.as_ref().map(|from| &from.address)
    }

    pub fn is_matched_by(&self, way: MatchedBy) -> bool {
        self.session.is_some_and(|session| session.matched_by == way)
    }

    pub fn is_verified(&self) -> bool {
        matches!(self.standing, Standing::Dkim | Standing::Spf)
    }

    pub fn is_bound(&self) -> bool {
        let (Some(session), Some(sender)) = (self.session, self.sender()) else { return self.inbox.is_some() };
        session.bindings.iter().any(|binding| binding.covers(sender, &self.config.providers))
    }

    pub fn is_operators_answer(&self) -> bool {
        self.standing == Standing::Dkim
            && self.head.kind == MessageKind::Reply
            && self.session.is_some_and(|session| session.answers_escalation)
            && self.sender().is_some_and(|sender| self.config.operators.contains(sender))
    }

    /// Whether this header ties the message to the session. A signature over none that does could be
    /// a replay of some other mail that the vendor signed.
    pub fn links(&self, header: LinkHeader) -> bool {
        let session = self.session;
        let is_ours = |address: &Address| match session {
            Some(session) if session.matched_by != MatchedBy::Domain => *address == session.address,
            _ => self.case.recipient.parse().is_ok_and(|recipient: Address| *address == recipient),
        };
        let is_in_thread = |id: &String| session.is_some_and(|session| session.thread_ids.contains(id));
        match header {
            LinkHeader::To => self.head.to.iter().any(is_ours),
            LinkHeader::Cc => self.head.cc.iter().any(is_ours),
            LinkHeader::InReplyTo => self.head.in_reply_to.iter().any(is_in_thread),
            LinkHeader::References => self.head.references.iter().any(is_in_thread),
        }
    }

    fn standing_if(&self, passes: impl Fn(Status) -> bool) -> Standing {
        let found = &self.case.authentication;
        // Without the DMARC record, alignment is not known either.
        let may_align = passes(Status::TempError) && found.dmarc.status == Status::TempError;
        let vouches = |status, aligned| passes(status) && (aligned || may_align);
        let is_enforced = matches!(found.dmarc.policy, Some(DmarcPolicy::Reject | DmarcPolicy::Quarantine));
        let is_signed = found
            .dkim
            .iter()
            .any(|dkim| vouches(dkim.status, dkim.aligned) && dkim.covers.iter().any(|&header| self.links(header)));
        if self.head.ambiguity.is_some() || self.head.from.is_none() {
            Standing::Unverified
        } else if is_signed {
            Standing::Dkim
        } else if vouches(found.spf.status, found.spf.aligned) {
            Standing::Spf
        } else if found.dmarc.status == Status::Fail && is_enforced {
            Standing::Forged
        } else {
            Standing::Unverified
        }
    }

    /// The best and the worst that the look-ups which failed could have shown.
    pub fn standings_in_doubt(&self) -> [Standing; 2] {
        let best = self.standing_if(|status| matches!(status, Status::Pass | Status::TempError));
        let is_policy_unknown = self.case.authentication.dmarc.status == Status::TempError;
        [best, if is_policy_unknown && !self.is_verified() { Standing::Forged } else { self.standing }]
    }
}
