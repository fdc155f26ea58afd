//! The list of held and rejected mail, and its filter.

use axum::response::Response;
use maud::{Markup, html};

use super::{
    Result,
    fields::Fields,
    frame, guard,
    visit::Visit,
    widgets::{self, empty, heading, subject, text, toned, when},
};
use crate::{
    gateway::{QuarantineFilter, QuarantineItem},
    model::{Binding, Party, Reason, Verdict},
    policy::inbound::Mailslot,
};

pub const PATH: &str = "/admin/quarantine";
/// The fields that go along from the list to a message, and on to the next one.
pub const FILTER: &[&str] = &["verdict", "reason", "sender", "session", "since", "until"];

/// The other reasons leave nothing in quarantine.
const NEVER_KEPT: [Reason; 5] =
    [Reason::Duplicate, Reason::DeliveryReport, Reason::DnsError, Reason::QuarantineFull, Reason::StoreError];

pub fn filter(fields: &Fields) -> Result<QuarantineFilter> {
    let (since, until) = fields.days()?;
    Ok(QuarantineFilter {
        verdict: fields.parse("verdict")?,
        reason: fields.parse("reason")?,
        sender: fields.parse("sender")?,
        session_id: fields.parse("session")?,
        since,
        until,
    })
}

/// The word for what happened to it, and its colour.
pub fn fate(verdict: Verdict) -> (&'static str, &'static str) {
    if verdict == Verdict::Hold { ("Held", "warn") } else { ("Rejected", "bad") }
}

/// Whether releasing it with no session named starts one, at its agent's open inbox.
pub fn opens_session(visit: &Visit, item: &QuarantineItem) -> bool {
    let config = &visit.gateway.settings().config;
    item.session_id.is_none() && Mailslot::of(&item.recipient, config).open_inbox(config).is_some()
}

pub fn list(visit: &Visit) -> Result<Response> {
    let Visit { gateway, caller, fields, .. } = visit;
    let counts = gateway.status(caller)?.quarantine;
    let page = filter(fields).and_then(|filter| gateway.list_quarantine(caller, &filter, &fields.paging()));
    let (kept, is_ticked) = (fields.only(FILTER), fields.get("ticked").is_some());
    let nothing = match fields.get("verdict") {
        _ if !kept.without(&["verdict"]).is_empty() => empty("No mail matches", "Try a wider filter, or another tab."),
        Some("reject") => empty("No rejected mail", "Mail that the gate refuses is kept here for a time."),
        _ => empty("All clear", "Mail that the gate holds waits here until you release or dismiss it."),
    };
    let tabs = [("Held", "hold", Some(counts.held)), ("Rejected", "reject", Some(counts.rejected)), ("All", "", None)];
    let reasons: Vec<_> = Reason::ALL.iter().filter(|reason| !NEVER_KEPT.contains(reason)).collect();
    let rows = html! {
        // Enter in a checkbox presses a form's first button. Outside a dialog, this one does nothing.
        button hidden formmethod="dialog" {}
        @if page.as_ref().is_ok_and(|page| !page.items.is_empty()) {
            .bulk {
                @if is_ticked {
                    a.button.quiet href=(fields.without(&["ticked"]).url(PATH)) { "Tick none" }
                } @else {
                    a.button.quiet href=(fields.with("ticked", "all").url(PATH)) { "Tick this page" }
                }
                span.ticked {
                    button formaction={ (PATH) "/ticked/release" } { "Release ticked" }
                    button formaction={ (PATH) "/ticked/dismiss" } { "Dismiss ticked" }
                }
                a.button.quiet.last href=(kept.url(format_args!("{PATH}/matches"))) { "Act on all that match…" }
            }
        }
        (widgets::table(visit, &page, &["", "Message", "Reason", "Received", ""], &nothing, |item| row(visit, item, is_ticked)))
    };
    let content = html! {
        (heading("Quarantine", "Mail that the gate kept from the agents.", &widgets::tabs(visit, "verdict", &tabs)))
        (widgets::filters(visit, &["verdict"], &html! {
            (widgets::search(visit, "Sender", "sender", "Address or domain"))
            (widgets::choice_of_words(visit, "reason", &reasons))
            (widgets::search(visit, "Session", "session", "ses_…"))
            (widgets::days(visit))
        }))
        (visit.form(PATH, &rows))
    };
    Ok(frame::page(visit, "Quarantine", &content))
}

fn row(visit: &Visit, item: &QuarantineItem, is_ticked: bool) -> Markup {
    let path = format!("{PATH}/{}", item.id);
    let (link, (fate, tone)) = (visit.fields.only(FILTER).url(&path), fate(item.verdict));
    let is_unbound = matches!(item.reason, Reason::HelpdeskSender | Reason::SenderNotBound);
    let sender = item.from.as_ref().filter(|_| is_unbound && item.session_id.is_some());
    let party = sender.and_then(|sender| sender.parse().ok());
    let party = party.map(|sender| Binding::around(&sender, &visit.gateway.settings().config.providers).party);
    html! {
        td.tick { input type="checkbox" name="ticked" value=(item.id) checked[is_ticked] aria-labelledby=(item.id); }
        td.main {
            a.title id=(item.id) href=(link) { (subject(&item.subject)) }
            .muted.sender {
                (text(item.from.as_deref().unwrap_or("No single sender")))
                @if let Some(session) = item.session_id {
                    " · " a.id href={ "/admin/sessions/" (session) } {
                        @if let Some(party) = item.session_bind.first() { "session with " (text(party)) } @else { "session" }
                    }
                }
            }
            @if let Some(party) = &party { .row.binding { (bind_buttons(&path, party)) } }
        }
        td {
            (toned(tone, item.reason))
            @if visit.fields.get("verdict").is_none() { .muted.small { (fate) } }
        }
        td.muted { (when(item.received_at)) }
        td.actions {
            @if item.session_id.is_some() {
                button formaction={ (path) "/release" } aria-describedby=(item.id) { "Release" }
            } @else {
                a.button href={ (link) "#decide" } aria-describedby=(item.id) { "Release…" }
            }
            button.quiet formaction={ (path) "/dismiss" } aria-describedby=(item.id) { "Dismiss" }
        }
    }
}

/// The party is never cut short, since it is what the admin agrees to.
pub fn bind_buttons(path: &str, party: &Party) -> Markup {
    html! {
        button formaction={ (path) "/release" } name="bind" value="both_ways" {
            span { "Release and bind " strong { (text(party)) } }
        }
        button formaction={ (path) "/release" } name="bind" value="receive_only"
            title="Its mail is queued, but the agent cannot write to it" {
            span { span.unseen { "Release and bind " (text(party)) } " …as receive-only" }
        }
    }
}

/// Goes on to the next older message under the filter, or to the list after the last.
pub fn next(visit: &Visit) -> Result<Response> {
    let next = visit.gateway.next_quarantined(&visit.caller, &filter(&visit.fields)?, visit.id()?)?;
    Ok(guard::redirect(&visit.fields.only(FILTER).url(next.map_or(PATH.into(), |id| format!("{PATH}/{id}")))))
}
