//! Preview, then apply, and what previews and refusals may keep.

use serde_json::json;

use crate::harness::{Session, VENDOR, World, draft, text};

#[test]
fn a_preview_changes_nothing_and_its_token_works_once_for_its_own_caller_and_session() {
    let world = World::with("agents.outreach.require_preview = true");
    let (session, elsewhere) = (world.open_with(json!({})), world.open());
    let preview = || json!({"confirmation_token": world.agent.post(&session.at("/previews"), draft()).expect(200).text("/confirmation_token")});
    for (caller, place) in [(&world.caller_with("outreach", &["send"]), &session), (&world.agent, &elsewhere)] {
        let token = preview();
        caller.post(&place.at("/apply"), token.clone()).refused("token_mismatch");
        world.agent.post(&session.at("/apply"), token).refused("preview_required");
    }
    let token = preview();
    let untouched = world.agent.get(&session.at("")).json;
    assert_eq!((&untouched["state"], &untouched["bind"]), (&json!("open"), &json!([])));

    let sent = world.agent.post(&session.at("/apply"), token.clone()).expect(202).text("/id");
    assert!(world.agent.post(&session.at("/apply"), token).refused("preview_required").text("/detail").contains(&sent));
    assert!(text(&world.relayed().raw).contains("What do ten seats cost?"));
}

#[test]
fn a_session_cannot_store_previews_without_end() {
    let world = World::with("limits.preview_bytes_per_session = 5000");
    let (session, long) =
        (world.open(), json!({"to": [VENDOR], "subject": "Quote", "text": "Ten seats. ".repeat(300)}));
    let preview = |session: &Session| world.agent.post(&session.at("/previews"), long.clone());
    let tokens = [(); 2].map(|()| preview(&session).expect(200).text("/confirmation_token"));
    preview(&session).refused("budget_exceeded");
    preview(&world.open()).expect(200);

    world.agent.post(&session.at("/apply"), json!({"confirmation_token": tokens[0]})).expect(202);
    world.reply(&session, "Go on.");
    world.agent.claim();
    preview(&session).expect(200);
}

#[test]
fn mail_that_comes_after_a_preview_adds_no_recipient_to_it() {
    let world = World::start();
    let session = world.open();
    let copy_only = json!({"cc": ["archive@vendor.example"], "subject": "Note", "text": "For the file."});
    let token = world.agent.post(&session.at("/previews"), copy_only).expect(200).text("/confirmation_token");
    world.reply(&session, "Hello.");
    world.agent.post(&session.at("/apply"), json!({"confirmation_token": token})).expect(202);
    assert_eq!(world.relayed().recipients, ["archive@vendor.example"]);
}

#[test]
fn an_agents_previews_and_refusals_fill_only_its_own_daily_share_of_the_audit_log() {
    let world = World::with("limits.audit_bytes_per_agent = 3000");
    let session = world.open();
    let events = |event| world.admin.get(&format!("/v1/audit?event={event}")).json["items"].as_array().unwrap().len();
    let attempt = || {
        let token = world.agent.post(&session.at("/previews"), draft()).expect(200).text("/confirmation_token");
        world.agent.post(&session.at("/messages"), json!({"text": "To nobody."})).refused("invalid_message");
        token
    };
    let [.., token] = [(); 10].map(|()| attempt());
    let listed = events("preview") + events("refusal");
    assert!((4..10).contains(&listed), "{listed}");
    assert_eq!(events("attempts_unlisted"), 1);

    world.agent.post(&session.at("/apply"), json!({"confirmation_token": token})).expect(202);
    world.caller_with("other", &["send"]).post(&session.at("/messages"), draft()).refused("not_found");
    assert_eq!((events("apply"), events("preview") + events("refusal")), (1, listed + 1));
}
