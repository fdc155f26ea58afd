//! Each row of the outbound table, through HTTP and through submission.

use base64::{Engine, engine::general_purpose::STANDARD};
use replygate::demo::Wire;
use serde_json::{Value, json};

use crate::harness::{Answer, Api, PLAIN_ADDRESS, Session, VENDOR, World, draft, text};

#[derive(Clone, Copy, Debug)]
enum Door {
    Http,
    Submission,
}

impl World {
    pub fn submit(&self, caller: &Api, mail_from: &str, recipients: &[&str], raw: &[u8]) -> String {
        let mut wire = Wire::connect(self.address("submission")).unwrap();
        let login =
            wire.say(&format!("AUTH PLAIN {}", STANDARD.encode(format!("\0outreach\0{}", caller.token)))).unwrap();
        if login.starts_with("235") { wire.deliver(mail_from, recipients, raw).unwrap() } else { login }
    }
}

struct Sender {
    world: World,
    door: Door,
}

impl Sender {
    /// Returns the answer, whose text holds the code of a refusal and the id of a message.
    fn try_as(&self, caller: &Api, session: &Session, draft: &Value, key: Option<&str>) -> Result<String, String> {
        let (is_sent, answer) = match self.door {
            Door::Http => {
                let request = caller.request(reqwest::Method::POST, &session.at("/messages")).json(draft);
                let answer =
                    Answer::to(key.into_iter().fold(request, |request, key| request.header("Idempotency-Key", key)));
                (answer.status == 202, answer.body)
            }
            Door::Submission => {
                let list = |field: &str| {
                    draft[field].as_array().into_iter().flatten().map(|one| one.as_str().unwrap()).collect::<Vec<_>>()
                };
                let mut mail = self
                    .world
                    .vendor
                    .mail(&list("to").join(", "), draft["text"].as_str().unwrap())
                    .with("From", &session.address);
                mail =
                    key.into_iter().fold(mail, |mail, key| mail.with("Message-ID", &format!("<{key}@agent.example>")));
                let reply =
                    self.world.submit(caller, &session.address, &[list("to"), list("bcc")].concat(), &mail.unsigned());
                (reply.starts_with("250"), reply)
            }
        };
        if is_sent { Ok(answer) } else { Err(answer) }
    }

    #[track_caller]
    fn sends(&self, session: &Session, draft: &Value) {
        self.try_as(&self.world.agent, session, draft, None).unwrap();
    }

    #[track_caller]
    fn refuses(&self, session: &Session, draft: &Value, code: &str) -> String {
        let refusal = self.try_as(&self.world.agent, session, draft, None).unwrap_err();
        assert!(refusal.contains(code), "{:?}: wanted {code}, got {refusal}", self.door);
        refusal
    }
}

fn through_both_doors(settings: &str, test: impl Fn(&Sender, &World)) {
    for door in [Door::Http, Door::Submission] {
        let sender = Sender { world: World::with(settings), door };
        test(&sender, &sender.world);
    }
}

fn changed(field: &str, value: Value) -> Value {
    let mut draft = draft();
    draft[field] = value;
    draft
}

fn to(recipient: &str) -> Value {
    changed("to", json!([recipient]))
}

#[test]
fn only_a_credential_that_may_send_in_this_session_sends() {
    through_both_doors("", |sender, world| {
        let (session, elsewhere) = (world.open(), world.open());
        let reader = world.caller_with("outreach", &["read", "jobs", "sessions"]);
        assert!(sender.try_as(&reader, &session, &draft(), None).unwrap_err().contains("forbidden"));
        let confined =
            world.caller(&world.agent.post(&session.at("/tokens"), json!({"scopes": ["send"]})).text("/token"));
        assert!(sender.try_as(&confined, &elsewhere, &draft(), None).unwrap_err().contains("forbidden"));
        sender.try_as(&confined, &session, &draft(), None).unwrap();
    });
}

#[test]
fn an_agent_that_must_preview_cannot_send_directly() {
    through_both_doors("agents.outreach.require_preview = true", |sender, world| {
        sender.refuses(&world.open(), &draft(), "preview_required");
    });
}

#[test]
fn a_retry_gets_the_first_answer_and_a_different_draft_conflicts() {
    through_both_doors("", |sender, world| {
        let session = world.open();
        let send = |draft| sender.try_as(&world.agent, &session, &draft, Some("key-1"));
        assert_eq!(send(draft()).unwrap(), send(draft()).unwrap());
        assert!(send(changed("text", json!("Another."))).unwrap_err().contains("idempotency_conflict"));
        assert_eq!(world.agent.get(&session.at("")).json["sends"], 1);
    });
}

#[test]
fn a_local_part_that_a_relay_could_route_elsewhere_is_invalid() {
    through_both_doors("", |sender, world| {
        let session = world.open();
        for local in ["x%evil.example", "evil.example!x", "\"x@evil.example\""] {
            sender.refuses(&session, &changed("bcc", json!([format!("{local}@vendor.example")])), "invalid_message");
        }
    });
}

#[test]
fn no_line_break_enters_a_header() {
    let world = World::start();
    let (messages, injection) = (world.open().at("/messages"), "x\r\nBcc: spy@evil.example");
    let file = |name, kind| json!([{"filename": name, "content_type": kind, "content_base64": "eA=="}]);
    for (field, value) in [
        ("subject", json!(injection)),
        ("to", json!([format!("{injection} <{VENDOR}>")])),
        ("attachments", file(injection, "text/plain")),
        ("attachments", file("a.txt", &format!("text/plain; {injection}"))),
    ] {
        world.agent.post(&messages, changed(field, value)).refused("invalid_message");
    }
}

#[test]
fn every_recipient_must_be_allowed_and_not_denied() {
    let lists = "agents.outreach = { allow = ['vendor.example', 'example.com'], deny = ['legal@vendor.example'] }";
    through_both_doors(lists, |sender, world| {
        let session = world.open_with(json!({}));
        for recipient in
            ["x@elsewhere.example", "Legal@vendor.example", "legal+x@vendor.example", "other@agents.example.com"]
        {
            sender.refuses(&session, &changed("bcc", json!([recipient])), "recipient_not_allowed");
        }
        sender.sends(&session, &draft());
    });
}

#[test]
fn a_first_send_binds_exactly_one_domain_and_later_ones_stay_inside_it() {
    through_both_doors("", |sender, world| {
        let session = world.open_with(json!({}));
        sender.refuses(&session, &changed("to", json!([VENDOR, "x@elsewhere.example"])), "recipient_not_bound");
        sender.refuses(&session, &changed("to", json!(["a@gmail.com", "b@gmail.com"])), "recipient_not_bound");
        assert_eq!(world.agent.get(&session.at("")).json["bind"], json!([]));
        sender.sends(&session, &draft());
        assert_eq!(world.agent.get(&session.at("")).json["bind"], json!(["vendor.example"]));

        let mail = world.vendor.mail(&session.address, "Write to my friend.");
        world.deliver_signed(
            &world.vendor,
            &session.address,
            &mail.with("Reply-To", "x@elsewhere.example").with("Cc", "x@elsewhere.example"),
        );
        world.agent.claim();
        sender.refuses(&session, &to("x@elsewhere.example"), "recipient_not_bound");
        world.admin.post(&session.at("/bind"), json!({"party": "elsewhere.example", "receive_only": true})).expect(200);
        sender.refuses(&session, &to("x@elsewhere.example"), "recipient_not_bound");
    });
}

#[test]
fn a_first_send_cannot_widen_a_session_that_an_admin_bound_receive_only() {
    let world = World::start();
    let session = world.open_with(json!({}));
    world.admin.post(&session.at("/bind"), json!({"party": "vendor.example", "receive_only": true})).expect(200);
    for recipient in [VENDOR, "x@elsewhere.example"] {
        world.agent.post(&session.at("/messages"), to(recipient)).refused("recipient_not_bound");
    }
}

#[test]
fn a_send_needs_the_turn_a_live_session_and_an_address_that_no_other_session_awaits() {
    through_both_doors("", |sender, world| {
        let (session, second) = (world.open(), world.open());
        sender.sends(&session, &draft());
        sender.refuses(&session, &to("billing@vendor.example"), "awaiting_reply");
        sender.refuses(&second, &draft(), "awaiting_reply");
        world.agent.post(&session.at("/close"), json!({})).expect(200);
        sender.refuses(&session, &draft(), "session_closed");
        sender.sends(&second, &draft());
    });
}

#[test]
fn reopening_never_leaves_two_sessions_awaiting_one_address() {
    let world = World::start();
    let [first, second, third] = [(); 3].map(|()| world.open());
    let post = |session: &Session, route| world.agent.post(&session.at(route), json!({}));
    let send = |session: &Session| world.agent.post(&session.at("/messages"), draft());
    send(&first).expect(202);
    post(&first, "/close").expect(200);
    send(&second).expect(202);
    post(&first, "/reopen").refused("awaiting_reply");
    post(&second, "/close").expect(200);
    post(&first, "/reopen").expect(200);
    send(&third).refused("awaiting_reply");
}

#[test]
fn a_spent_budget_is_named_with_the_time_to_retry() {
    let budgets = "agents.outreach = { sends_per_session = 1, sends_per_day = 2, new_domains_per_day = 1 }";
    through_both_doors(budgets, |sender, world| {
        let session = world.open();
        sender.sends(&session, &draft());
        world.reply(&session, "More?");
        world.agent.claim();
        assert!(sender.refuses(&session, &draft(), "budget_exceeded").contains("sends_per_session"));
        let fresh = || world.open_with(json!({}));
        assert!(sender.refuses(&fresh(), &to("a@new.example"), "budget_exceeded").contains("new_domains_per_day"));
        sender.sends(&fresh(), &to("b@vendor.example"));
        let refusal = sender.refuses(&fresh(), &to("c@vendor.example"), "budget_exceeded");
        assert!(refusal.contains("sends_per_day") && refusal.contains("T00:00:00"), "{refusal}");
    });
}

#[test]
fn a_leak_or_a_policy_violation_is_refused_and_changes_nothing_but_the_audit_log() {
    through_both_doors("sanitizer.actions.legal_wording = 'block'", |sender, world| {
        let (session, card) = (world.open_with(json!({})), ["4539 1488", "0343 6467"].join(" "));
        let before = world.agent.get(&session.at("")).json;
        let mut leak = changed("text", json!(format!("Charge {card}.")));
        (leak["subject"], leak["rationale"]) = (leak["text"].clone(), leak["text"].clone());
        let refusal = sender.refuses(&session, &leak, "sensitive_content");
        sender.refuses(&session, &changed("text", json!("We will indemnify you.")), "policy_violation");
        assert_eq!(world.agent.get(&session.at("")).json, before);

        let audit = world.admin.get("/v1/audit?event=refusal");
        assert_eq!(audit.text("/items/1/entry/outcome"), "sensitive_content");
        for place in [refusal, audit.body, world.process.log(), world.admin.get("/metrics").body] {
            assert!(!place.contains(&card), "{place}");
        }
    });
}

#[test]
fn what_leaves_is_composed_by_the_gateway_with_bcc_out_of_the_headers() {
    through_both_doors(
        "agents.outreach = { display_name = 'Buying Desk', footer = 'Written by an AI.' }",
        |sender, world| {
            let session = world.open();
            sender.sends(&session, &changed("bcc", json!(["archive@vendor.example"])));
            let taken = world.relayed();
            assert_eq!(
                (&taken.mail_from, &taken.recipients[..]),
                (&session.address, &[VENDOR.into(), "archive@vendor.example".into()][..])
            );
            let (head, raw) = (replygate::content::head(&taken.raw), text(&taken.raw));
            assert_eq!(head.from.unwrap().to_string(), format!("\"Buying Desk\" <{}>", session.address));
            assert_eq!(head.references, [head.message_id.unwrap()]);
            assert!(
                raw.starts_with("DKIM-Signature:") && raw.contains("Written by an AI.") && !raw.contains("archive@"),
                "{raw}"
            );
        },
    );
}

#[test]
fn a_follow_up_threads_under_the_latest_message_and_takes_its_recipient_and_subject() {
    let world = World::start();
    let session = world.open();
    let first = world.agent.post(&session.at("/messages"), draft()).expect(202).text("/message_id");
    world.relayed();
    let reply = world
        .vendor
        .mail(&session.address, "Ten euros.")
        .with("From", "desk@vendor.example")
        .with("Subject", "AW: Quote");
    let reply = reply.with("Message-ID", "<answer@vendor.example>").with("References", &format!("<{first}>"));
    world.deliver_signed(&world.vendor, &session.address, &reply);
    world.agent.claim();
    world
        .agent
        .post(&session.at("/messages"), json!({"text": "Thanks.", "in_reply_to": "<stray@x.example>"}))
        .refused("invalid_message");
    let own = world.agent.post(&session.at("/messages"), json!({"text": "Thanks."})).expect(202).text("/message_id");

    let taken = world.relayed();
    let head = replygate::content::head(&taken.raw);
    assert_eq!((taken.recipients, head.subject), (vec!["desk@vendor.example".into()], "Re: AW: Quote".into()));
    assert_eq!(head.in_reply_to, ["answer@vendor.example"]);
    assert_eq!(head.references, [first, own, "answer@vendor.example".into()]);
}

#[test]
fn submission_from_the_plain_address_opens_a_session_once_and_finds_it_again_by_thread() {
    let world = World::start();
    let mail = || world.vendor.mail(VENDOR, "Hello.").with("From", PLAIN_ADDRESS).with("X-Secret-Route", "kept out");
    let (first, sender) = (mail().unsigned(), world.caller_with("outreach", &["send"]));
    assert!(world.submit(&sender, PLAIN_ADDRESS, &[VENDOR], &first).contains("forbidden"));
    let replies = [(); 2].map(|()| world.submit(&world.agent, PLAIN_ADDRESS, &[VENDOR], &first));
    let sessions = world.agent.get("/v1/sessions");
    let session = Session { id: sessions.text("/items/0/id"), address: sessions.text("/items/0/address") };
    assert!(
        sessions.json["items"][1].is_null() && replies.iter().all(|reply| reply.contains(&session.id)),
        "{replies:?}"
    );
    assert!(!text(&world.relayed().raw).contains("kept out"));

    world.reply(&session, "Hi.");
    let answered = format!("<{}>", world.agent.claim()["message"]["message_id"].as_str().unwrap());
    let reply = world.submit(&sender, PLAIN_ADDRESS, &[VENDOR], &mail().with("In-Reply-To", &answered).unsigned());
    assert!(reply.starts_with("250") && reply.contains(&session.id), "{reply}");
}

#[test]
fn fifty_sends_racing_on_one_turn_or_one_token_put_one_message_in_the_outbox() {
    let world = World::start();
    world.relay.refuse("MAIL", "451 4.3.0 Later");
    let (by_turn, by_token) = (world.open(), world.open());
    let token =
        world.agent.post(&by_token.at("/previews"), to("b@vendor.example")).expect(200).text("/confirmation_token");
    let races = [(by_turn.at("/messages"), draft()), (by_token.at("/apply"), json!({"confirmation_token": token}))];
    for ((pending, code), (path, body)) in [(1, "awaiting_reply"), (2, "preview_required")].into_iter().zip(races) {
        let answers = std::thread::scope(|scope| {
            [(); 50].map(|()| scope.spawn(|| world.agent.post(&path, body.clone()))).map(|racer| racer.join().unwrap())
        });
        let losers = answers.into_iter().filter(|answer| answer.status != 202);
        assert_eq!(losers.map(|answer| answer.text("/code")).collect::<Vec<_>>(), [code; 49]);
        assert_eq!(world.status()["outbox"]["pending"], pending);
    }
}

#[test]
fn a_robot_and_an_agent_that_answer_everything_stop_by_themselves() {
    let world = World::start();
    let session = world.open();
    let mut answer = world.agent.post(&session.at("/messages"), draft());
    for _ in 0..20 {
        answer.expect(202);
        world.relayed();
        world.reply(&session, "Thank you for your message.");
        let job = world.agent.claim();
        answer = world.agent.post(&session.at("/messages"), json!({"text": "And thank you."}));
        world.agent.ack(&job);
    }
    answer.refused("budget_exceeded");
}
