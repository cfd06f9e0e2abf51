//! A killed process leaves its folder as it was between two steps. These tests copy the folder
//! before every step, or fail every step in turn as a full disk would.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use atalho_link::Link;
use atalho_snapshot::*;

use crate::fixture::*;

type Work = fn(&Replica, &Replica) -> Result<(), Error>;
const COMPACTION: Work = |replica, _| compact_all(replica);
const BOOTSTRAP: Work = repair;

fn latest() -> Vec<Link> {
    [links(0..30, 0), links(30..90, 1)].concat()
}

/// A replica with a delta to fold, which makes its shards split.
fn source(folder: &Path) -> Replica {
    let replica = build(folder, &links(0..40, 0), &tiny());
    replica.apply([delta(1, links(30..90, 1))]).unwrap();
    replica
}

fn assert_tidy(replica: &Replica, folder: &Path) {
    let shards = files(folder).iter().filter(|file| file.starts_with("shards")).count();
    assert_eq!(shards as u64, replica.stats().shards, "{:?}", files(folder));
}

fn crashes(start: &Path, source: &Replica, work: Work) -> Vec<tempfile::TempDir> {
    let (folder, copies) = (copy(start), Arc::new(Mutex::new(Vec::new())));
    let (root, kept) = (folder.path().to_owned(), copies.clone());
    let hook: WriteHook = Arc::new(move |_, _| {
        kept.lock().unwrap().push(copy(&root));
        Ok(())
    });
    let replica =
        Replica::open(folder.path(), Options { write_hook: Some(hook), ..tiny() }).unwrap();
    work(&replica, source).unwrap();
    let copies = std::mem::take(&mut *copies.lock().unwrap());
    assert!(copies.len() > 30);
    copies
}

#[test]
fn a_crash_at_any_step_of_compaction_loses_nothing() {
    let start = scratch();
    let source = source(start.path());
    for folder in crashes(start.path(), &source, COMPACTION) {
        let replica = Replica::open(folder.path(), tiny()).unwrap();
        assert_holds(&replica, &latest());
        compact_all(&replica).unwrap();
        assert_holds(&replica, &latest());
        assert_eq!(replica.view().cursor().get(WRITER), 1);
        assert_tidy(&replica, folder.path());
    }
}

#[test]
fn a_crash_at_any_step_of_a_bootstrap_is_resumed() {
    let (empty, theirs) = (scratch(), scratch());
    let source = source(theirs.path());
    compact_all(&source).unwrap();
    let mut unavailable = latest().len();
    for folder in crashes(empty.path(), &source, BOOTSTRAP) {
        let replica = Replica::open(folder.path(), tiny()).unwrap();
        let now = count_unavailable(&replica, &latest());
        assert!(now <= unavailable, "a shard that had been fetched is gone");
        unavailable = now;
        repair(&replica, &source).unwrap();
        assert_holds(&replica, &latest());
        assert_eq!(replica.view().cursor().get(WRITER), 1);
        assert_tidy(&replica, folder.path());
    }
}

#[test]
fn a_disk_that_fills_at_any_step_gives_no_wrong_answer_and_heals_when_freed() {
    let (empty, start, theirs) = (scratch(), scratch(), scratch());
    let (_unfolded, source) = (source(start.path()), source(theirs.path()));
    compact_all(&source).unwrap();
    for (start, work) in [(&start, COMPACTION), (&empty, BOOTSTRAP)] {
        for full_at in 0.. {
            let (folder, steps_left) = (copy(start.path()), Arc::new(AtomicUsize::new(full_at)));
            let left = steps_left.clone();
            let hook: WriteHook = Arc::new(move |action, _| {
                let allowed = action == "remove"
                    || left.fetch_update(SeqCst, SeqCst, |n| n.checked_sub(1)).is_ok();
                if allowed { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
            });
            let replica =
                Replica::open(folder.path(), Options { write_hook: Some(hook), ..tiny() }).unwrap();
            if work(&replica, &source).is_ok() && steps_left.load(SeqCst) > 0 {
                assert!(full_at > 30);
                break;
            }
            let unavailable = count_unavailable(&replica, &latest());
            assert!(unavailable == 0 || start.path() == empty.path());
            let restarted = copy(folder.path());
            assert!(
                count_unavailable(&Replica::open(restarted.path(), tiny()).unwrap(), &latest())
                    <= unavailable
            );
            assert!(
                replica.apply([delta(replica.view().cursor().get(WRITER) + 1, vec![])]).is_err()
            );

            steps_left.store(usize::MAX, SeqCst);
            replica.join(IDENTITY).and_then(|()| work(&replica, &source)).unwrap();
            assert_holds(&replica, &latest());
            assert_tidy(&replica, folder.path());
        }
    }
}

#[test]
fn an_append_cut_short_at_any_byte_is_as_if_it_had_not_begun() {
    let start = scratch();
    let replica = source(start.path());
    replica.sync().unwrap();
    let log = "log/0000000000000000.log";
    let whole = std::fs::read(start.path().join(log)).unwrap().len();
    replica.apply([delta(2, links(0..1, 2))]).unwrap();
    let bytes = std::fs::read(start.path().join(log)).unwrap();
    for length in whole..bytes.len() - 8 {
        // A kill leaves the file short. A power cut may leave a hole, with later bytes after it.
        let holed = [&bytes[..length], &[0xee; 8], &bytes[length + 8..]].concat();
        for (left, rebooted) in [(&bytes[..length], false), (&holed, true)] {
            let folder = copy(start.path());
            std::fs::write(folder.path().join(log), left).unwrap();
            if rebooted {
                let same_boot = Replica::open_read_only(folder.path(), tiny()).unwrap().0;
                assert!(same_boot.view().lost_deltas(), "with no power cut, a hole is damage");
                let watermark = [whole as u64, 1].map(u64::to_le_bytes).concat();
                let checksum = twox_hash::XxHash3_64::oneshot(&watermark).to_le_bytes();
                std::fs::write(
                    folder.path().join("log/synced"),
                    [&watermark[..], &checksum].concat(),
                )
                .unwrap();
            }
            let replica = Replica::open(folder.path(), tiny()).unwrap();
            assert_holds(&replica, &links(0..1, 0));
            replica.apply([delta(2, links(0..1, 3))]).unwrap();
            drop(replica);
            assert_holds(&Replica::open(folder.path(), tiny()).unwrap(), &links(0..1, 3));
        }
    }
}
