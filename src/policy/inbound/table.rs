//! The inbound table. The first row that applies wins.

use super::{
    Admitted, Decision,
    facts::{Facts, Mailslot, Standing},
    job_kind,
};
use crate::{
    config::Treatment,
    model::{JobKind, MatchedBy, MessageKind, Reason, Status},
};

pub struct Row {
    pub reason: Reason,
    pub checks: &'static str,
    /// `None` if the row does not apply.
    pub verdict: fn(&Facts) -> Option<Ruling>,
    pub found: fn(&Facts) -> String,
    pub remedy: &'static str,
}

type Ruling = fn(Reason) -> Decision;

fn when(applies: bool, ruling: Ruling) -> Option<Ruling> {
    applies.then_some(ruling)
}

pub const ROWS: &[Row] = &[
    Row {
        reason: Reason::UnknownRecipient,
        checks: "The recipient is an agent, a session address, postmaster or abuse",
        verdict: |mail| {
            let is_named = matches!(mail.slot, Mailslot::Agent(_) | Mailslot::Postmaster);
            when(!is_named && !mail.is_matched_by(MatchedBy::Address), Decision::Reject)
        },
        found: |mail| format!("It is for {}", mail.case.recipient),
        remedy: "Release it into the session that it was meant for.",
    },
    Row {
        reason: Reason::TooLarge,
        checks: "It is within the limits on size, headers, parts, nesting and hops",
        verdict: |mail| {
            let as_sent = mail.size.saturating_sub(mail.case.envelope.stamp_len());
            when(mail.head.past_limit.is_some() || as_sent > mail.config.limits.message_bytes, Decision::Reject)
        },
        found: |mail| mail.head.past_limit.clone().unwrap_or_else(|| format!("It has {} bytes", mail.size)),
        remedy: "Ask the sender for a simpler message, or release it.",
    },
    Row {
        reason: Reason::Duplicate,
        checks: "No copy was queued before",
        verdict: |mail| when(mail.case.registry.duplicate, Decision::Accept),
        found: |mail| either(mail.case.registry.duplicate, "One was", "None was"),
        remedy: "Nothing is needed: the first copy made the job.",
    },
    Row {
        reason: Reason::Postmaster,
        checks: "It is not for postmaster or abuse",
        verdict: |mail| when(mail.slot == Mailslot::Postmaster, Decision::Hold),
        found: |mail| either(mail.slot == Mailslot::Postmaster, "It is", "It is not"),
        remedy: "It is meant for a person: read it, then dismiss it.",
    },
    Row {
        reason: Reason::NoSession,
        checks: "A session matches by address, by thread or by the sender's domain",
        verdict: |mail| when(mail.session.is_none() && mail.inbox.is_none(), Decision::Reject),
        found: |mail| match mail.session {
            Some(session) => format!("{} matches by {}", session.id, session.matched_by),
            None => either(mail.inbox.is_some(), "The agent's open inbox would start one", "None does"),
        },
        remedy: "Release it into a session, or give the agent open_inbox = true.",
    },
    Row {
        reason: Reason::SessionClosed,
        checks: "The session was not closed long ago",
        verdict: |mail| {
            let closed_for = mail.case.received_at.since(mail.session?.closed_at?);
            when(closed_for > mail.config.sessions.hold_after_close.0, Decision::Reject)
        },
        found: closing,
        remedy: "Reopen the session, then release it.",
    },
    Row {
        reason: Reason::DeliveryReport,
        checks: "It is not a delivery report at a session address",
        verdict: |mail| {
            when(mail.head.kind == MessageKind::Bounce && mail.is_matched_by(MatchedBy::Address), Decision::Accept)
        },
        found: kind,
        remedy: "Nothing is needed: a failure becomes a bounce job, without the report's text.",
    },
    Row {
        reason: Reason::Complaint,
        checks: "It is not a spam complaint at a session address",
        verdict: |mail| {
            when(
                mail.head.kind == MessageKind::FeedbackReport && mail.is_matched_by(MatchedBy::Address),
                Decision::Hold,
            )
        },
        found: kind,
        remedy: "Read it, then dismiss it. The session's next send waits for review.",
    },
    Row {
        reason: Reason::AmbiguousHeaders,
        checks: "It has exactly one From, and no header that decides its meaning is repeated",
        verdict: |mail| when(mail.head.ambiguity.is_some() || mail.sender().is_none(), Decision::Reject),
        found: |mail| mail.head.ambiguity.clone().unwrap_or_else(|| from(mail)),
        remedy: "Read the source before you release it: mail programs may show different senders.",
    },
    Row {
        reason: Reason::DnsError,
        checks: "No DNS failure could change the verdict",
        verdict: |mail| when(hinges_on_dns(mail), Decision::Defer),
        found: |mail| either(hinges_on_dns(mail), "One could", "None could"),
        remedy: "The sender will try again. If it keeps happening, check dns.servers.",
    },
    Row {
        reason: Reason::DmarcFail,
        checks: "DMARC does not fail under a reject or quarantine policy",
        verdict: |mail| when(mail.standing == Standing::Forged, Decision::Reject),
        found: |mail| {
            let dmarc = &mail.case.authentication.dmarc;
            format!(
                "DMARC is {}, with policy {}",
                dmarc.status,
                dmarc.policy.map_or("unpublished", |policy| policy.as_str())
            )
        },
        remedy: "The domain's owner says that such mail is forged. Release it only after asking the vendor.",
    },
    Row {
        reason: Reason::HelpdeskSender,
        checks: "It is not from an unbound tenant of a helpdesk platform",
        verdict: |mail| {
            let is_tenant = mail.config.providers.is_helpdesk_tenant(mail.sender()?.domain());
            let is_direct = mail.is_verified() && mail.is_matched_by(MatchedBy::Address);
            when(is_tenant && is_direct && !mail.is_bound(), Decision::Hold)
        },
        found: from,
        remedy: "If this is the vendor's helpdesk, release it with a binding, which covers that exact host.",
    },
    Row {
        reason: Reason::SenderNotBound,
        checks: "The sender is bound, or is an operator answering an escalation",
        verdict: |mail| {
            let ruling = if mail.config.inbound.unbound == Treatment::Hold { Decision::Hold } else { Decision::Reject };
            when(!mail.is_bound() && !mail.is_operators_answer(), ruling)
        },
        found: |mail| {
            let bindings = mail.session.into_iter().flat_map(|session| &session.bindings);
            let parties: Vec<_> = bindings.map(|binding| binding.party.to_string()).collect();
            format!("{}; bound: {}", from(mail), if parties.is_empty() { "nobody".into() } else { parties.join(", ") })
        },
        remedy: "Release it once, or with a binding if this sender belongs in the conversation.",
    },
    Row {
        reason: Reason::Unthreaded,
        checks: "More than the sender's domain links it to the session",
        verdict: |mail| {
            let session = mail.session.filter(|session| session.matched_by == MatchedBy::Domain)?;
            match mail.config.inbound.unthreaded {
                Treatment::Queue if mail.is_verified() && !session.has_rival => None,
                Treatment::Reject => Some(Decision::Reject),
                Treatment::Queue | Treatment::Hold => Some(Decision::Hold),
            }
        },
        found: |mail| match mail.session {
            Some(session) if session.has_rival => "Only the domain does, and it fits several sessions".into(),
            Some(session) => format!("The link is its {}", session.matched_by),
            None => "There is no session yet".into(),
        },
        remedy: "Release it if it answers this session. Anyone can make a vendor's product send a notification.",
    },
    Row {
        reason: Reason::Unverified,
        checks: "An aligned DKIM signature over the session's address or id, or aligned SPF, vouches for From",
        verdict: |mail| when(!mail.is_verified(), Decision::Hold),
        found: evidence,
        remedy: "Confirm it with the vendor by another route, then release it. It will be flagged unverified.",
    },
    Row {
        reason: Reason::SpfOnly,
        checks: "More than SPF vouches for it, if inbound.spf_only asks for that",
        verdict: |mail| {
            when(mail.standing == Standing::Spf && mail.config.inbound.spf_only == Treatment::Hold, Decision::Hold)
        },
        found: |mail| either(mail.standing == Standing::Spf, "Only SPF does", "It does not rest on SPF alone"),
        remedy: "Release it, or set inbound.spf_only = \"queue\".",
    },
    Row {
        reason: Reason::SessionClosed,
        checks: "The session is not closed",
        verdict: |mail| when(mail.session?.closed_at.is_some(), Decision::Hold),
        found: closing,
        remedy: "Reopen the session, then release it.",
    },
    Row {
        reason: Reason::Flood,
        checks: "Today's budget of inbound mail is not used up",
        verdict: |mail| when(budget(mail).0 >= budget(mail).1, Decision::Hold),
        found: |mail| format!("{} of {} are used", budget(mail).0, budget(mail).1),
        remedy: "Release it, or raise limits.inbound_per_session (for an open inbox, inbox_sessions_per_day).",
    },
];

pub fn first_that_applies(mail: &Facts) -> Decision {
    decide_by(ROWS.iter(), mail)
}

fn decide_by<'r>(mut rows: impl Iterator<Item = &'r Row>, mail: &Facts) -> Decision {
    rows.find_map(|row| Some((row.verdict)(mail)?(row.reason))).unwrap_or_else(|| {
        let kind = if mail.is_operators_answer() { JobKind::OperatorReply } else { job_kind(mail.head) };
        Decision::Queue(Admitted { kind, flag: mail.standing.flag(), opens_session: mail.inbox.is_some() })
    })
}

fn hinges_on_dns(mail: &Facts) -> bool {
    let verdict = |standing| {
        let later_rows = ROWS.iter().skip_while(|row| row.reason != Reason::DnsError).skip(1);
        decide_by(later_rows, &Facts { standing, ..mail.clone() }).verdict()
    };
    mail.standings_in_doubt()
        .into_iter()
        .any(|other| other != mail.standing && verdict(other) != verdict(mail.standing))
}

fn budget(mail: &Facts) -> (u32, u32) {
    match mail.inbox {
        Some(agent) => (mail.case.registry.inbox_sessions_today, agent.inbox_sessions_per_day),
        None => (mail.session.map_or(0, |session| session.queued_today), mail.config.limits.inbound_per_session),
    }
}

fn either(holds: bool, yes: &str, no: &str) -> String {
    if holds { yes } else { no }.into()
}

fn from(mail: &Facts) -> String {
    mail.sender().map_or("It has no usable From".into(), |sender| format!("It is from {sender}"))
}

fn kind(mail: &Facts) -> String {
    format!("Its kind is {}", mail.head.kind)
}

fn closing(mail: &Facts) -> String {
    mail.session
        .and_then(|session| session.closed_at)
        .map_or("It is not closed".into(), |at| format!("It closed at {at}"))
}

fn evidence(mail: &Facts) -> String {
    let found = &mail.case.authentication;
    let alignment = |aligned| if aligned { "aligned" } else { "not aligned" };
    let spf = &found.spf;
    let mut parts = vec![format!(
        "SPF {} for {}, {}",
        spf.status,
        spf.domain.as_deref().unwrap_or("no domain"),
        alignment(spf.aligned)
    )];
    parts.extend(found.dkim.iter().map(|dkim| {
        let is_unlinked = dkim.status == Status::Pass && !dkim.covers.iter().any(|&header| mail.links(header));
        let note = dkim.problem.as_deref().or(is_unlinked.then_some("it signs nothing that names this session"));
        let note = note.map(|note| format!(" ({note})")).unwrap_or_default();
        format!("DKIM {} for {}, {}{note}", dkim.status, dkim.domain, alignment(dkim.aligned))
    }));
    if found.dkim.is_empty() {
        parts.push("no DKIM signature".into());
    }
    parts.join("; ")
}
