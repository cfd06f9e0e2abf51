//! Any bytes, in the place of the first shard of the replica in `FUZZ_REPLICA`.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use atalho_link::{Key, Slug, Token};
use atalho_snapshot::{Options, Replica, ShardRange};

static FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("FUZZ_REPLICA").unwrap().into());
static SHARD: LazyLock<PathBuf> = LazyLock::new(|| open().view().slots()[0].facts().unwrap().path);

fn open() -> Replica {
    Replica::open_read_only(&FOLDER, Options::default()).unwrap().0
}

/// The keys of the golden snapshot.
fn key(number: u64) -> Key {
    match number % 3 {
        0 => Slug::from(Token::from_number(number * 1_000_003).unwrap()).into(),
        _ => format!("olá/{number}").parse::<Slug>().unwrap().into(),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    std::fs::write(&*SHARD, bytes).unwrap();
    // Damage sets a shard aside, so each way of reading gets it first in some runs.
    let Ok((replica, _)) = Replica::open_read_only(&FOLDER, Options::default()) else { return };
    let view = replica.view();
    let slot = &view.slots()[0];
    match bytes.last().map_or(0, |last| last % 4) {
        0 => drop(view.verify(slot)),
        1 => drop(view.export(slot.range()).and_then(|_| view.export(ShardRange::ALL))),
        2 => drop(ShardRange::try_from(2 * u64::from(slot.range())).map(|half| view.digest(half))),
        _ => drop(replica.map_next()),
    }
    (0..60).for_each(|number| drop(view.get(&key(number))));
});
