//! A route against a scripted relay on loopback.

use std::{path::Path, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::Route;
use crate::{config::Config, gateway::Attempt};

const MESSAGE: &str = "Subject: Hello\r\n\r\n.text\r\n";

/// Answers each line with the first rule that it starts with, or agrees. An empty answer hangs up, and one that
/// ends in "slowly" comes late. Answers are in Latin-1.
struct Relay {
    route: Route,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Relay {
    async fn start(settings: &str, rules: &'static [(&str, &str)]) -> Self {
        const USUAL: &[(&str, &str)] =
            &[("EHLO", "250-relay\r\n250-8BITMIME\r\n250 AUTH PLAIN"), ("DATA", "354 Go"), ("", "250 OK")];
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("password"), "\u{feff}open sesame\r\n").unwrap();
        let route = route(&format!("url = \"smtp://{}\"\n{settings}", listener.local_addr().unwrap()), folder.path());
        let heard = Arc::<Mutex<Vec<String>>>::default();
        let log = heard.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let mut lines = BufReader::new(stream).lines();
                let (mut answer, mut in_data) = ("220 relay", false);
                while !answer.is_empty() {
                    if !in_data {
                        if answer.ends_with("slowly") {
                            tokio::time::sleep(Duration::from_millis(100)).await;
                        }
                        let line: Vec<u8> = format!("{answer}\r\n").chars().map(|c| c.try_into().unwrap()).collect();
                        let _ = lines.get_mut().write_all(&line).await;
                        in_data = answer.starts_with("354");
                    }
                    let Ok(Some(line)) = lines.next_line().await else { break };
                    in_data &= line != ".";
                    if !in_data {
                        answer = rules.iter().chain(USUAL).find(|(start, _)| line.starts_with(start)).unwrap().1;
                    }
                    log.lock().push(line);
                }
            }
        });
        Self { route, heard }
    }

    async fn send(&self, recipients: &[&str], message: &str) -> Vec<Attempt> {
        let recipients: Vec<_> =
            recipients.iter().map(|local| format!("{local}@vendor.example").parse().unwrap()).collect();
        self.route.send(&"outreach@gw.example".parse().unwrap(), &recipients, message.as_bytes()).await
    }

    fn count(&self, start: &str) -> usize {
        self.heard.lock().iter().filter(|line| line.starts_with(start)).count()
    }
}

fn route(relay: &str, folder: &Path) -> Route {
    let config =
        Config::parse(&format!("domain = \"gw.example\"\ndata_dir = \"data\"\n[relay]\n{relay}"), folder).unwrap();
    Route::new(&config).unwrap().unwrap()
}

#[tokio::test]
async fn each_recipient_gets_its_own_result() {
    let relay = Relay::start("", &[("RCPT TO:<gone", "550 5.1.1 Unknown"), ("RCPT TO:<busy", "450 4.2.0 Later")]).await;
    let refused = Attempt::Refused { status: Some("5.1.1".into()), reply: "550 5.1.1 Unknown".into() };
    let results = relay.send(&["gone", "sales", "busy"], MESSAGE).await;
    assert_eq!(results, [refused, Attempt::Sent, Attempt::Deferred("450 4.2.0 Later".into())]);
    assert_eq!(relay.count("..text"), 1);
}

#[tokio::test]
async fn a_552_may_mean_too_many_recipients_except_for_the_first() {
    let relay = Relay::start("", &[("RCPT TO:<more", "552 No more")]).await;
    assert_eq!(relay.send(&["sales", "more"], MESSAGE).await, [Attempt::Sent, Attempt::Deferred("552 No more".into())]);
    assert!(matches!(relay.send(&["more"], MESSAGE).await[..], [Attempt::Refused { .. }]));
}

#[tokio::test]
async fn a_slow_relay_has_the_timeout_for_each_step() {
    let relay = Relay::start("timeout = \"2s\"", &[("RCPT", "250 OK, slowly")]).await;
    assert_eq!(relay.send(&["sales"; 25], MESSAGE).await, vec![Attempt::Sent; 25]);
}

#[tokio::test]
async fn a_message_of_many_blocks_keeps_each_dot() {
    let relay = Relay::start("", &[]).await;
    assert_eq!(relay.send(&["sales"], &"...\r\n".repeat(300_000)).await, [Attempt::Sent]);
    assert_eq!(relay.heard.lock().iter().filter(|line| *line == "....").count(), 300_000);
}

#[tokio::test]
async fn a_refused_message_ends_in_quit() {
    let relay = Relay::start("", &[("RCPT", "550 5.1.1 Unknown")]).await;
    assert!(matches!(relay.send(&["gone"], MESSAGE).await[..], [Attempt::Refused { .. }]));
    assert_eq!((relay.count("DATA"), relay.count("QUIT")), (0, 1));
}

#[tokio::test]
async fn messages_share_a_connection() {
    let relay = Relay::start("", &[]).await;
    for _ in 0..3 {
        assert_eq!(relay.send(&["sales"], MESSAGE).await, [Attempt::Sent]);
    }
    assert_eq!(relay.count("EHLO"), 1);
}

#[tokio::test]
async fn a_pooled_connection_that_went_stale_costs_no_attempt() {
    let relay = Relay::start("", &[(".", "250 OK\r\n421 4.4.2 Idle for too long")]).await;
    for _ in 0..2 {
        assert_eq!(relay.send(&["sales"], MESSAGE).await, [Attempt::Sent]);
    }
    assert_eq!((relay.count("EHLO"), relay.count("DATA")), (2, 2));
}

#[tokio::test]
async fn a_relay_that_hangs_or_hangs_up_after_the_message_defers_it() {
    for rules in [&[(".", "")], &[(".", "250-never finished")]] {
        let relay = Relay::start("timeout = \"1s\"", rules).await;
        assert!(matches!(relay.send(&["sales"], MESSAGE).await[..], [Attempt::Deferred(_)]));
        assert_eq!(relay.count("DATA"), 1);
    }
}

#[tokio::test]
async fn a_message_that_the_relay_may_have_taken_with_an_odd_answer_is_not_sent_again() {
    for rules in [&[(".", "250")], &[(".", "250 ")], &[(".", "250-Queued\r\n250")]] {
        assert_eq!(Relay::start("", rules).await.send(&["sales"], MESSAGE).await, [Attempt::Sent], "{rules:?}");
    }
    let results = Relay::start("", &[(".", "250 Nachricht übernommen")]).await.send(&["sales"], MESSAGE).await;
    assert!(matches!(&results[..], [Attempt::Refused { status: None, reply }] if reply.contains("not UTF-8")));
}

#[tokio::test]
async fn a_failed_login_or_missing_tls_bounces_nothing() {
    let login = "username = \"gateway\"\npassword_file = \"password\"";
    for (settings, rules) in [
        (login, &[("AUTH", "535 5.7.8 No")]),
        ("", &[("MAIL", "530 5.7.0 Log in first")]),
        (&format!("{login}\ntls = \"required\""), &[("AUTH", "235 Never reached")]),
    ] {
        let relay = Relay::start(settings, rules).await;
        assert!(matches!(relay.send(&["sales"], MESSAGE).await[..], [Attempt::Unreachable(_)]), "{settings}");
        assert_eq!(relay.count("AUTH PLAIN AGdhdGV3YXkAb3BlbiBzZXNhbWU="), usize::from(settings == login));
    }
}

#[tokio::test]
async fn extensions_are_asked_for_only_when_needed() {
    let relay = Relay::start("", &[]).await;
    assert_eq!(relay.send(&["sales"], "Subject: Hello\r\n\r\nGrüße\r\n").await, [Attempt::Sent]);
    assert_eq!(relay.count("MAIL FROM:<outreach@gw.example> BODY=8BITMIME"), 1);
    let results = relay.send(&["büro"], MESSAGE).await;
    assert!(matches!(&results[..], [Attempt::Refused { status: Some(status), .. }] if status == "5.6.7"));
}
