//! What every backend must do.

use std::{collections::BTreeMap, io::Cursor};

use bytes::Bytes;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tempfile::TempDir;

use super::*;
use crate::model::{AuditEntry, Credential, CredentialId, Event, Paging, Role, Time};

/// The configuration of a store that nobody has used: on PostgreSQL if `REPLYGATE_TEST_POSTGRES` names a server.
pub(super) fn unused() -> (Config, TempDir) {
    let folder = TempDir::new().unwrap();
    let schema = |url| format!("store = {{ url = '{url}', schema = 'test_{}' }}", rand::random::<u64>());
    let store = std::env::var("REPLYGATE_TEST_POSTGRES").map(schema).unwrap_or_default();
    (
        Config::parse(&format!("domain = 'agents.example.com'\ndata_dir = 'data'\n{store}"), folder.path()).unwrap(),
        folder,
    )
}

/// A record with one index.
fn credential(id: u8, expires_at: Option<u64>) -> Credential {
    Credential {
        id: CredentialId([id; 16]),
        token_hash: String::new(),
        role: Role::Admin,
        label: Some("nul \0 and \u{1f600}".into()),
        parent: None,
        created_at: Time::default(),
        expires_at: expires_at.map(Time::from_millis),
    }
}

fn ids(records: &Records, query: Query<Credential>, limit: usize) -> Vec<u8> {
    records.list(query, limit).unwrap().iter().map(|found| found.id.0[0]).collect()
}

fn stored(store: &Store) -> Vec<u8> {
    store.read(|records| Ok::<_, StoreError>(ids(records, Query::all(), 1000))).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_index_agrees_with_a_model_inside_and_after_each_transaction() {
    fn check(records: &Records, model: &BTreeMap<u8, Option<u64>>) {
        let mut indexed: Vec<_> = model.iter().filter_map(|(&id, &at)| Some((at?, id))).collect();
        indexed.sort_unstable();
        let soonest: Vec<_> = indexed.iter().filter(|(at, _)| *at <= 5).take(3).map(|(_, id)| *id).collect();
        assert_eq!(ids(records, Credential::BY_EXPIRY.all().up_to(Time::from_millis(5)), 3), soonest);
        let all: Vec<_> =
            records.each(Credential::BY_EXPIRY.all().reversed()).map(|found| found.unwrap().id.0[0]).collect();
        assert_eq!(all, indexed.iter().rev().map(|(_, id)| *id).collect::<Vec<_>>());
    }
    let (config, _folder) = unused();
    let (store, mut model) = (Store::open(&config).await.unwrap(), BTreeMap::new());
    for seed in 0..30 {
        let change = store.write(move |records| {
            let mut random = StdRng::seed_from_u64(seed);
            for _ in 0..10 {
                let (id, at) =
                    (random.random_range(0..30), random.random_bool(0.8).then(|| random.random_range(0..10)));
                if random.random_bool(0.7) {
                    records.put(&credential(id, at))?;
                    model.insert(id, at);
                } else {
                    records.delete(&credential(id, at))?;
                    model.remove(&id);
                }
                check(records, &model);
            }
            Ok::<_, StoreError>(model)
        });
        model = change.await.unwrap();
        check(&Records::over(&*store.backend.snapshot().unwrap()), &model);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn work_that_fails_or_panics_leaves_nothing_and_harms_no_other_in_its_commit() {
    let (config, _folder) = unused();
    let store = Store::open(&config).await.unwrap();
    let work = |id| {
        store.write(move |records| {
            records.put(&credential(id, None))?;
            records.add(&Tally::InReview, 1)?;
            assert!(id % 3 != 1, "staged");
            if id % 3 == 2 { Err(StoreError::of("staged")) } else { Ok(()) }
        })
    };
    let results = futures_util::future::join_all((0..9).map(work)).await;
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, false].repeat(3));
    assert_eq!(stored(&store), [0, 3, 6]);
    assert_eq!(store.read(|records| records.count(&Tally::InReview)).unwrap(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn pages_give_each_match_once_and_no_cursor_after_the_last() {
    let (config, _folder) = unused();
    let store = Store::open(&config).await.unwrap();
    store.write(|records| (0..40).try_for_each(|id| records.put(&credential(id, None)))).await.unwrap();
    let (mut paging, mut pages) = (Paging { cursor: None, limit: Some(10) }, Vec::new());
    while pages.is_empty() || paging.cursor.is_some() {
        let is_even = |found: &Credential| found.id.0[0].is_multiple_of(2);
        let page = store.read(|records| records.page(Query::all().reversed(), &paging, is_even)).unwrap();
        paging.cursor.clone_from(&page.next);
        let last_shown = page.items.last().map(|last| data_encoding::BASE64URL_NOPAD.encode(&last.id.0));
        assert!(page.next.is_none() || page.next == last_shown, "the cursor names a record that was left out");
        pages.push(page.map(|found| found.id.0[0]).items);
    }
    assert_eq!(pages.len(), 2);
    assert_eq!(pages.concat(), (0..40).step_by(2).rev().collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_lasts_until_its_last_holder_lets_go() {
    let (config, _folder) = unused();
    let store = Store::open(&config).await.unwrap();
    for size in [0, 5, 3_000_000] {
        let bytes: Bytes = (0..=250).cycle().take(size).collect();
        let kept = bytes.clone();
        let put = store.write(move |records| {
            let body = records.put_body(&kept);
            records.share_body(body).map(|()| body)
        });
        let body = put.await.unwrap();
        store.write(move |records| records.drop_body(body)).await.unwrap();
        assert!(store.read(|records| records.body(body)).unwrap() == bytes);
        store.write(move |records| records.drop_body(body)).await.unwrap();
        assert!(size == 0 || store.read(|records| records.body(body)).is_err());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_restores_whole_and_only_undamaged_into_an_unused_store() {
    let ((config, _folder), (target, _other)) = (unused(), unused());
    let store = Store::open(&config).await.unwrap();
    let fill = store.write(|records| {
        records.put(&credential(7, Some(1)))?;
        records.audit(AuditEntry::of(Event::TokenCreated), None)?;
        Ok::<_, StoreError>(records.put_body(&vec![7; 9 << 20].into()))
    });
    let (body, mut backup) = (fill.await.unwrap(), Vec::new());
    store.backup(&mut backup).unwrap();

    let mut changed = backup.clone();
    changed[1 << 20] ^= 1;
    for damaged in [&changed, &backup[..backup.len() - 1], &backup[..100]] {
        assert_eq!(
            Store::restore(&target, Cursor::new(damaged)).await.unwrap_err().text,
            "the backup is damaged or cut short"
        );
    }
    Store::restore(&target, Cursor::new(&backup)).await.unwrap();
    assert!(Store::restore(&target, Cursor::new(&backup)).await.unwrap_err().text.contains("in use"));
    let restored = Store::open(&target).await.unwrap();
    let found = restored
        .read(|records| Ok::<_, StoreError>((ids(records, Credential::BY_EXPIRY.all(), 9), records.body(body)?)));
    assert!(found.unwrap() == (vec![7], vec![7; 9 << 20].into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_from_a_newer_version_is_refused() {
    let (config, _folder) = unused();
    Store::open(&config).await.unwrap().write(|records| records.set(&Tally::Format, FORMAT + 1)).await.unwrap();
    let file = || std::fs::read(config.data_dir.join("replygate.redb")).ok();
    let before = file();
    assert!(Store::open(&config).await.err().unwrap().text.contains("from a newer replygate"));
    assert!(file() == before, "the file was touched");
}
