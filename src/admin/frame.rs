//! What surrounds every view: the document, the navigation and the style sheet.

use std::sync::LazyLock;

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::{
    HOME,
    guard::Cookie,
    visit::Visit,
    widgets::{banner, empty, number},
};
use crate::{
    api,
    model::{Code, Refusal},
};

const STYLE: &str = include_str!("style.css");
const ICON: &str = include_str!("icon.svg");

/// Names the assets' content, so that a browser can keep them for good.
static VERSION: LazyLock<String> =
    LazyLock::new(|| format!("{:.12}", blake3::hash([STYLE, ICON].concat().as_bytes()).to_hex().as_str()));

/// Name, link, and an outline on a 20 by 20 grid.
const SECTIONS: [(&str, &str, &str); 7] = [
    ("Overview", HOME, "M4 16V10M10 16V4M16 16V8"),
    ("Quarantine", "/admin/quarantine?verdict=hold", "M10 2.5 16 5v5c0 3.6-2.5 6.2-6 7.5C6.5 16.2 4 13.6 4 10V5Z"),
    (
        "Review",
        "/admin/reviews",
        "M2 10c2-3.5 4.7-5.3 8-5.3s6 1.8 8 5.3c-2 3.5-4.7 5.3-8 5.3S4 13.5 2 10ZM8 10a2 2 0 1 0 4 0 2 2 0 0 0-4 0",
    ),
    ("Sessions", "/admin/sessions", "M3 4h14v10H9l-3.5 3v-3H3Z"),
    ("Jobs", "/admin/jobs", "M11 2.5 4.5 11H10l-1 6.5L15.5 9H10Z"),
    ("Outbox", "/admin/outbox", "M17 3 3 8.5l6 2.5 2.5 6ZM9 11l8-8"),
    ("Audit", "/admin/audit", "M4.5 3h11v14h-11ZM7.5 7h5M7.5 10h5M7.5 13h3"),
];

fn asset(kind: &'static str, content: &'static str) -> Response {
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")], content).into_response()
}

pub async fn style() -> Response {
    asset("text/css; charset=utf-8", STYLE)
}

pub async fn icon() -> Response {
    asset("image/svg+xml", ICON)
}

fn document(title: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                // Or phones would make links of numbers and addresses in mail.
                meta name="format-detection" content="telephone=no, date=no, address=no, email=no";
                title { (title) " · replygate" }
                link rel="stylesheet" href={ "/admin/style.css?" (*VERSION) };
                link rel="icon" href={ "/admin/icon.svg?" (*VERSION) };
            }
            body { (body) }
        }
    }
}

fn brand() -> Markup {
    html! { a.brand href=(HOME) { img src={ "/admin/icon.svg?" (*VERSION) } alt="" width="24" height="24"; "replygate" } }
}

/// A page for somebody who may not be signed in.
pub fn lobby(title: &str, content: &Markup) -> Markup {
    document(title, &html! { main.lobby { (brand()) .card.padded { (content) } } })
}

/// `title` is our own text: a browser's tab cannot isolate outside text.
pub fn page(visit: &Visit, title: &str, content: &Markup) -> Response {
    let waiting = visit
        .gateway
        .status(&visit.caller)
        .map(|status| [0, status.quarantine.held, status.review.held, 0, status.jobs.dead, status.outbox.failed, 0]);
    let here = visit.path.split('/').nth(2);
    let body = html! {
        a.skip href="#content" { "Skip to content" }
        .side {
            (brand())
            nav aria-label="Sections" {
                @for ((key, (name, link, outline)), count) in (1..).zip(SECTIONS).zip(waiting.unwrap_or_default()) {
                    @let is_here = link.split(['/', '?']).nth(2) == here;
                    a href=(link) accesskey=(key) aria-current=[is_here.then_some("page")] {
                        svg viewBox="0 0 20 20" aria-hidden="true" { path d=(outline) {} }
                        (name)
                        @if count > 0 { span.count { (number(count)) span.unseen { " waiting" } } }
                    }
                }
            }
            .account {
                span.muted.small { (visit.gateway.settings().config.domain) }
                (visit.form("/admin/logout", &html! { button.quiet { "Sign out" } }))
            }
        }
        main #content tabindex="-1" {
            @match &visit.notice {
                Some(Ok(done)) => (banner("good", done)),
                Some(Err(why)) => (banner("bad", why)),
                None => {}
            }
            (content)
        }
    };
    (visit.notice.as_ref().map(|_| Cookie::NOTICE.clear()), document(title, &body)).into_response()
}

pub fn status_of(refusal: &Refusal) -> StatusCode {
    // RFC 9110 section 15.5.2: a 401 needs a challenge, and a form is none.
    api::status_of(if refusal.code == Code::Unauthorized { Code::Forbidden } else { refusal.code })
}

pub fn problem(visit: Option<&Visit>, refusal: &Refusal) -> Response {
    let status = status_of(refusal);
    let title = status.canonical_reason().unwrap_or_default();
    let content = html! { (empty(title, &refusal.detail)) p.centred { a.button href=(HOME) { "Go to the overview" } } };
    match visit {
        Some(visit) => (status, page(visit, title, &content)).into_response(),
        None => (status, lobby(title, &content)).into_response(),
    }
}
