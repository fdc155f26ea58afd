//! The queue, sessions and credentials, as an agent uses them.

use replygate::model::Time;
use serde_json::{Value, json};

use crate::harness::{Site, World, draft, eventually};

fn texts(jobs: &[Value]) -> Vec<&str> {
    jobs.iter().map(|job| job["message"]["text"].as_str().unwrap()).collect()
}

#[test]
fn jobs_come_in_order_with_one_lease_for_each_session() {
    let world = World::start();
    let (first, second) = (world.open(), world.open());
    for (session, text) in [(&first, "a1"), (&first, "a2"), (&second, "b1")] {
        world.reply(session, text);
    }
    let jobs = world.agent.claim_all();
    assert_eq!(texts(&jobs), ["a1", "b1"]);
    assert!(world.agent.claim_all().is_empty());
    assert_eq!(world.status()["jobs"], json!({"ready": 1, "leased": 2, "dead": 0}));

    world.agent.end_lease(&jobs[0], "nack", json!({"delay_seconds": 0})).expect(204);
    let again = world.agent.claim_all();
    assert_eq!((texts(&again), &again[0]["attempt"]), (vec!["a1"], &json!(2)));
    world.agent.ack(&again[0]);
    assert_eq!(texts(&world.agent.claim_all()), ["a2"]);
}

#[test]
fn a_waiting_claim_is_woken_by_mail() {
    let world = World::start();
    let session = world.open();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| world.agent.claim());
        world.reply(&session, "Wake up.");
        assert_eq!(waiting.join().unwrap()["message"]["text"], "Wake up.");
    });
}

#[test]
fn a_token_that_is_revoked_while_its_claim_waits_gets_no_job() {
    let world = World::start();
    let session = world.open();
    let token = world.admin.post("/v1/tokens", json!({"agent": "outreach", "scopes": ["jobs"]})).expect(201);
    let thief = world.caller(&token.text("/token"));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| thief.post("/v1/jobs/claim", json!({"wait_seconds": 60})));
        std::thread::sleep(std::time::Duration::from_millis(500));
        world.cli(&["token", "revoke", &token.text("/id")]);
        world.reply(&session, "Private.");
        waiting.join().unwrap().expect(401);
    });
    assert_eq!(world.agent.claim()["attempt"], 1);
}

#[test]
fn a_message_whose_bytes_are_lost_holds_back_no_other_job_of_the_claim() {
    let world = Site::on_redb("").start();
    let segment = world.path("data/bodies/00000001");
    world.reply(&world.open(), "Whole.");
    let length = segment.metadata().unwrap().len();
    world.reply(&world.open(), "Lost.");
    std::fs::File::options().write(true).open(segment).unwrap().set_len(length).unwrap();
    assert_eq!(texts(&world.agent.claim_all()), ["Whole."]);
}

#[test]
fn a_lease_that_runs_out_is_lost_with_its_token_and_an_extended_one_is_not() {
    let world = World::start();
    let session = world.open();
    world.reply(&session, "Slow.");
    let job = world.agent.claim();
    world.agent.end_lease(&job, "extend", json!({"lease_seconds": 1})).expect(204);
    let again = world.agent.claim();
    assert_eq!((&again["id"], &again["attempt"]), (&job["id"], &json!(2)));
    world.agent.end_lease(&job, "ack", json!({})).expect(409).refused("lease_lost");
    world.caller(job["token"].as_str().unwrap()).get(&session.at("")).expect(401);

    let model = world.caller(again["token"].as_str().unwrap());
    model.get(&session.at("")).expect(200);
    world.agent.ack(&again);
    model.get(&session.at("")).expect(401);
}

#[test]
fn a_nack_backs_off_and_a_job_that_keeps_failing_dies_until_an_admin_retries_it() {
    let world = World::with("jobs = { attempts = 2, retry_after = '1h' }");
    let (session, other) = (world.open(), world.open());
    world.reply(&other, "Backs off.");
    world.agent.end_lease(&world.agent.claim(), "nack", json!({})).expect(204);
    assert!(world.agent.claim_all().is_empty());

    world.reply(&session, "Poison.");
    world.reply(&session, "Next.");
    let dead = [(); 2].map(|()| {
        let job = world.agent.claim();
        world.agent.end_lease(&job, "nack", json!({"delay_seconds": 0})).expect(204);
        job
    });
    assert_eq!((texts(&dead), &world.status()["jobs"]["dead"]), (vec!["Poison."; 2], &json!(1)));
    world.agent.ack(&world.agent.claim());

    let retry = format!("/v1/jobs/{}/retry", dead[0]["id"].as_str().unwrap());
    world.agent.post(&retry, json!({})).refused("forbidden");
    world.admin.post(&retry, json!({})).expect(200);
    assert_eq!(world.agent.claim()["message"]["text"], "Poison.");
}

#[test]
fn a_redelivered_job_gives_no_second_turn_and_names_its_answer() {
    let world = World::start();
    let session = world.open();
    world.reply(&session, "Question?");
    let job = world.agent.claim();
    let answer = world.agent.post(&session.at("/messages"), json!({"text": "Answer."})).expect(202);
    world.agent.end_lease(&job, "nack", json!({"delay_seconds": 0})).expect(204);
    assert_eq!(world.agent.claim()["answered_by"], answer.json["id"]);
    world.agent.post(&session.at("/messages"), json!({"text": "Answer."})).refused("awaiting_reply");
}

#[test]
fn an_automatic_answer_and_reopening_give_no_turn() {
    let world = World::start();
    let session = world.open();
    world.agent.post(&session.at("/messages"), draft()).expect(202);
    let away = world.vendor.mail(&session.address, "I am away.").with("Auto-Submitted", "auto-replied");
    world.deliver_signed(&world.vendor, &session.address, &away);
    assert_eq!(world.agent.claim()["kind"], "auto_reply");
    assert_eq!(world.agent.post(&session.at("/close"), json!({})).text("/state"), "closed");
    assert_eq!(world.agent.post(&session.at("/reopen"), json!({})).text("/state"), "awaiting_reply");
}

#[test]
fn a_quiet_session_wakes_at_the_time_given_with_the_last_ack() {
    let world = World::start();
    let session = world.open();
    world.reply(&session, "Let me check.");
    world.agent.end_lease(&world.agent.claim(), "ack", json!({"wake_after_seconds": 1})).expect(204);
    let job = world.agent.claim();
    assert!(job["kind"] == "no_reply" && job["quiet_since"].is_string() && job.get("message").is_none(), "{job}");
}

#[test]
fn the_time_given_with_an_ack_also_holds_for_a_send_that_follows_it() {
    let world = World::start();
    let session = world.open();
    world.reply(&session, "Question?");
    world.agent.end_lease(&world.agent.claim(), "ack", json!({"wake_after_seconds": 2})).expect(204);
    world.agent.post(&session.at("/messages"), json!({"text": "Answer."})).expect(202);
    assert_eq!(world.agent.claim()["kind"], "no_reply");
}

#[test]
fn quiet_time_starts_again_when_a_reply_dies_unread() {
    let world = World::with("sessions.no_reply_after = '4s'\njobs.attempts = 1");
    let session = world.open();
    world.reply(&session, "Never read.");
    let job = world.agent.claim();
    std::thread::sleep(std::time::Duration::from_secs(2));
    let died_after = Time::now();
    world.agent.end_lease(&job, "nack", json!({})).expect(204);
    let woken_at: Time = world.agent.claim()["created_at"].as_str().unwrap().parse().unwrap();
    assert!(woken_at.since(died_after).as_secs() >= 4, "died after {died_after}, woken at {woken_at}");
}

#[test]
fn a_session_with_held_mail_gets_no_no_reply_and_an_idle_one_closes() {
    let world = World::with("limits.inbound_per_session = 0\nsessions = { no_reply_after = '4s', close_after = '6s' }");
    let waiting = world.open();
    world.reply(&waiting, "Held as a flood.");
    let quiet = world.open();
    eventually("closing", || (world.agent.get(&quiet.at("")).text("/state") == "closed").then_some(()));
    let woken: Vec<_> = world.agent.claim_all().iter().map(|job| job["session"]["id"].clone()).collect();
    assert_eq!(woken, [json!(quiet.id)]);
    assert_eq!(world.status()["quarantine"]["held"], 1);
}

#[test]
fn a_known_external_id_gives_the_same_session() {
    let world = World::start();
    let session = world.open_with(json!({"external_id": "deal-7"}));
    assert_eq!(world.agent.post("/v1/sessions", json!({"external_id": "deal-7"})).expect(200).text("/id"), session.id);
    assert_eq!(world.agent.get("/v1/sessions?external_id=deal-7&state=open").text("/items/0/id"), session.id);
    world.caller_with("other", &["sessions"]).post("/v1/sessions", json!({"external_id": "deal-7"})).expect(201);
    world.agent.post("/v1/sessions", json!({"bind": ["gmail.com"]})).refused("invalid_request");
}

#[test]
fn an_agent_reaches_only_its_own_sessions_jobs_and_messages() {
    let world = World::start();
    let (session, other) = (world.open(), world.caller_with("other", &["sessions", "send", "jobs", "read"]));
    world.reply(&session, "Private.");
    assert!(other.claim_all().is_empty());
    let job = world.agent.claim();
    other.end_lease(&job, "ack", json!({})).refused("not_found");
    other.get(&session.at("")).refused("not_found");
    other.post(&session.at("/messages"), draft()).refused("not_found");
    other.get(&format!("/v1/messages/{}", job["message"]["id"].as_str().unwrap())).refused("not_found");
    assert_eq!(other.get("/v1/sessions?state=open").json["items"], json!([]));
}

#[test]
fn a_confined_token_stays_in_its_session_and_scopes_and_ends_with_its_minter() {
    let world = World::start();
    let (session, elsewhere) = (world.open(), world.open());
    let minter =
        world.admin.post("/v1/tokens", json!({"agent": "outreach", "scopes": ["sessions", "read"]})).expect(201);
    let mint = |scopes| world.caller(&minter.text("/token")).post(&session.at("/tokens"), json!({"scopes": scopes}));
    mint(json!(["send"])).refused("forbidden");
    let model = world.caller(&mint(json!(["read", "sessions"])).expect(201).text("/token"));

    model.get(&session.at("")).expect(200);
    model.get(&elsewhere.at("")).refused("not_found");
    assert_eq!(model.get("/v1/sessions").json["items"].as_array().unwrap().len(), 1);
    for (path, body) in [
        ("/v1/sessions".into(), json!({})),
        (session.at("/messages"), draft()),
        (session.at("/tokens"), json!({"scopes": ["read"]})),
    ] {
        model.post(&path, body).refused("forbidden");
    }
    model.post(&session.at("/bind"), json!({"party": "evil.example"})).refused("forbidden");

    world.admin.request(reqwest::Method::DELETE, &format!("/v1/tokens/{}", minter.text("/id"))).send().unwrap();
    model.get(&session.at("")).expect(401);
}

#[test]
fn a_minted_token_is_shown_with_its_real_end_and_only_while_it_works() {
    let world = World::start();
    let request = json!({"agent": "outreach", "scopes": ["read", "sessions", "read"], "ttl_seconds": 600});
    let parent = world.admin.post("/v1/tokens", request).expect(201);
    assert_eq!(parent.json["scopes"], json!(["read", "sessions"]));
    let minted = world.caller(&parent.text("/token")).post(&world.open().at("/tokens"), json!({"scopes": ["read"]}));
    assert_eq!(minted.text("/expires_at"), parent.text("/expires_at"));

    let is_listed = || world.admin.get("/v1/tokens").body.contains(&minted.text("/id"));
    assert!(is_listed());
    world.admin.request(reqwest::Method::DELETE, &format!("/v1/tokens/{}", parent.text("/id"))).send().unwrap();
    assert!(!is_listed());
}
