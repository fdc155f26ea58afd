//! Crowds of connections and of large messages.
//!
//! `REPLYGATE_CROWD_BYTES=25000000 cargo test resident -- --nocapture` tries the crowd at full size.

use std::{collections::VecDeque, io::Write, sync::Barrier, thread};

use replygate::demo::Wire;

use crate::harness::{
    VENDOR, World,
    doors::{Mta, begin_data, expect, tcp},
};

/// Leaves memory for just one message at a time.
const TIGHT: &str = "limits = { message_bytes = 1_000_000, buffer_bytes = 1_000_000 }";

fn long_text() -> String {
    "A line of a long answer, with nothing else to it than its length.\n".repeat(8000)
}

#[test]
fn ten_thousand_idle_and_dripping_connections_lock_out_neither_a_sender_nor_postfix() {
    let world = World::with("limits = { connections = 100, connections_per_client = 20000 }");
    let session = world.open();
    let mut postfix = Mta::connect(&world, "192.0.2.7", 4000);
    // Only those that the gateway has sent away are closed here, which spares this process's descriptors.
    let mut crowd = VecDeque::new();
    for number in 0..10_000 {
        let mut wire = Wire::over(tcp(world.address("smtp")));
        expect("220", wire.reply());
        crowd.push_back(wire);
        if crowd.len() > 100 {
            expect("421 4.3.2", crowd.pop_front().unwrap().reply());
            crowd[number % 50 + 50].send("N").unwrap();
        }
    }
    world.reply(&session, "Through the crowd");
    assert_eq!(
        postfix.deliver(&[&session.address], &world.vendor.mail(&session.address, "Beside it").unsigned()),
        ["d"]
    );
}

#[test]
fn idle_http_connections_do_not_lock_out_an_agent() {
    let world = World::with("limits.connections = 20");
    let crowd: Vec<_> = (0..100).map(|_| tcp(world.address("http"))).collect();
    for mut stream in &crowd {
        _ = stream.write_all(b"GET /healthz HTTP/1.1\r\nX-Slow: ");
    }
    world.open();
}

#[test]
fn large_messages_that_cannot_all_fit_in_memory_take_turns_and_all_arrive() {
    let world = World::with(TIGHT);
    let (to, text) = (world.open().address, long_text());
    let messages: Vec<_> = (0..12).map(|_| world.vendor.sign(&world.vendor.mail(&to, &text)).unwrap()).collect();
    let (address, to) = (world.address("smtp"), &to);
    thread::scope(|scope| {
        for raw in &messages {
            scope.spawn(move || expect("250", Wire::connect(address).unwrap().deliver(VENDOR, &[to], raw)));
        }
    });
    assert_eq!(world.status()["jobs"]["ready"], messages.len());
}

#[test]
fn large_submissions_that_take_turns_at_the_gate_each_get_their_own_answer() {
    let world = &World::with(TIGHT);
    let text = &long_text().replace('\n', "\r\n");
    thread::scope(|scope| {
        for (domain, answer) in [("vendor.example", "250"), ("stranger.example", "550")].repeat(2) {
            let session = world.open();
            scope.spawn(move || {
                let to = format!("{}@{domain}", session.id);
                let raw = format!("To: {to}\r\nSubject: Terms\r\n\r\n{text}");
                let reply = world.submit(&world.agent, &session.address, &[&to], raw.as_bytes());
                assert!(reply.starts_with(answer), "{reply}");
            });
        }
    });
    for _ in 0..2 {
        assert!(world.relayed().raw.len() > text.len());
    }
}

#[test]
fn a_stalled_sender_holds_up_no_small_mail_and_gives_way_to_large() {
    let world = World::with(TIGHT);
    let session = world.open();
    let mut stalled = begin_data(&world, &session.address);
    stalled.send(vec![b'x'; 100_000]).unwrap();
    world.reply(&session, "Short");
    world.reply(&session, &long_text());
    expect("421 4.3.2", stalled.reply());
}

#[cfg(target_os = "linux")]
#[test]
fn two_hundred_large_messages_at_once_all_arrive_within_the_budget_of_resident_memory() {
    const CROWD: usize = 200;
    let size: usize = std::env::var("REPLYGATE_CROWD_BYTES").map_or(2_500_000, |bytes| bytes.parse().unwrap());
    // The defaults, scaled with the size.
    let [message, buffer] = [25 << 20, 256 << 20].map(|default: usize| default * size / 25_000_000);
    let world = World::with(&format!(
        "[limits]
        message_bytes = {message}
        buffer_bytes = {buffer}
        connections_per_client = {CROWD}
        held_bytes_per_recipient = {}",
        CROWD * message
    ));
    let resident = |field: &str| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", world.process.id())).unwrap();
        status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap() << 10
    };
    let raw = world.vendor.mail("postmaster", &format!("{:76}\n", "Ten euros.").repeat(size / 78)).unsigned();
    let (idle, start) = (resident("VmRSS:"), Barrier::new(CROWD));
    let wires: Vec<_> = (0..CROWD).map(|_| begin_data(&world, "postmaster")).collect();
    thread::scope(|scope| {
        for mut wire in wires {
            let (raw, start) = (&raw, &start);
            scope.spawn(move || {
                start.wait();
                wire.send(raw).unwrap();
                expect("250", wire.say("."));
            });
        }
    });
    assert_eq!(world.status()["quarantine"]["held"], CROWD);
    let peak = resident("VmHWM:");
    println!("{} MiB when idle, {} MiB at the peak", idle >> 20, peak >> 20);
    assert!(peak - idle <= buffer + (128 << 20));
}
