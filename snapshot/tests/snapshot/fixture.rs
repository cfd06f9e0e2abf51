//! Made-up links, and ways to hold a replica against them.

use std::fs;
use std::path::{Path, PathBuf};

use atalho_link::*;
use atalho_snapshot::*;

pub(crate) const IDENTITY: Identity = Identity { cluster: 7, hash_key: [1, 2] };
pub(crate) const WRITER: WriterId = WriterId(1);

/// Bounds so small that a hundred links make several shards.
pub(crate) fn tiny() -> Options {
    Options { shard_bytes: 800, backlog_bytes: 0, ..Options::default() }
}

/// Link number `n` as of its `edit`th edit. Between them the numbers use every field of a record.
pub(crate) fn link(n: u32, edit: u64) -> Link {
    let at = |millis| Timestamp::from_millis(1_700_000_000_000 + millis);
    let slug = match n % 3 {
        0 => Token::from_number(u64::from(n) * 1_000_003).unwrap().into(),
        _ => format!("olá/{n}").parse().unwrap(),
    };
    let mut version = Version::first(at(edit), RegionId(u16::from(n % 5 == 4)));
    if n % 7 == 6 {
        version = Version { generation: 2, moderated: at(3), toggled: at(4), ..version };
    }
    let expiries =
        [None, Some(at(edit + 1825 * 86_400_000)), Some(at(90_000)), Some(Timestamp::MAX)];
    let behaviour = Behaviour {
        redirect: Redirect::ALL[n as usize / 2 % 4],
        forward_query: ForwardQuery::ALL[n as usize / 4 % 3],
        starts_at: (n % 11 == 10).then(|| at(5)),
        expires_at: expiries[n as usize % 4],
        deleted: n % 13 == 12,
        blocked: n % 17 == 16,
        tombstone: n % 19 == 18,
        withdrawn: n % 38 == 37,
        owner: OwnerMark::of(["admin", "ann"][n as usize / 3 % 2]),
    };
    let target = format!("https://example.com/page/{n}?edit={edit}");
    let target = Target::parse(&target, &Schemes::default()).unwrap();
    let options = if n % 23 == 22 { "rule ios * pt tel:1\npath" } else { "" };
    let options = LinkOptions::from_stored(options.as_bytes()).unwrap();
    Link { key: Key { domain: DomainId(n % 10 / 9), slug }, version, target, behaviour, options }
}

pub(crate) fn links(numbers: std::ops::Range<u32>, edit: u64) -> Vec<Link> {
    numbers.map(|n| link(n, edit)).collect()
}

pub(crate) fn delta(sequence: u64, links: Vec<Link>) -> Delta {
    Delta { links, ..Delta::empty(WRITER, sequence) }
}

/// A rule about the host `h{n}.example`, which it blocks if `at` is odd.
pub(crate) fn rule(n: u32, at: u64) -> Rule {
    let host = format!("h{n}.example").parse().unwrap();
    let effect = Effect::Host { host, blocked: at % 2 == 1 };
    Rule { name: format!("host/{n}"), stamp: Stamp(Timestamp::from_millis(at), n), effect }
}

pub(crate) fn rules_of(replica: &Replica) -> Vec<Rule> {
    replica.view().rules().iter().cloned().collect()
}

pub(crate) fn build(folder: &Path, links: &[Link], options: &Options) -> Replica {
    let mut builder = Builder::new(folder, IDENTITY, options).unwrap();
    links.iter().for_each(|link| builder.push(link, 0).unwrap());
    builder.finish(&Cursor::default(), |conflict| panic!("{conflict:?}"), drop).unwrap();
    Replica::open(folder, options.clone()).unwrap()
}

pub(crate) fn compact_all(replica: &Replica) -> Result<(), Error> {
    while replica.compact_if_due()? {}
    Ok(())
}

/// Fetches from `source` what `replica` lacks, as a node does from its control plane.
pub(crate) fn repair(replica: &Replica, source: &Replica) -> Result<(), Error> {
    let source = source.view();
    replica.join(IDENTITY)?;
    for range in source.slots().iter().map(Slot::range) {
        let view = replica.view();
        if view.holds(range, source.cursor()) {
            continue;
        } else if view.digest(range).ok() == Some(source.digest(range)?) {
            replica.confirm(range, source.cursor())?;
        } else {
            replica.install(range, &source.export(range)?.concat(), source.cursor(), &view)?;
        }
    }
    replica.caught_up()
}

#[track_caller]
pub(crate) fn assert_holds(replica: &Replica, links: &[Link]) {
    let view = replica.view();
    for link in links {
        assert_eq!(view.get(&link.key).unwrap().as_ref(), Some(link));
    }
    assert_eq!(view.get(&link(999_999, 0).key).unwrap(), None);
    assert!(view.is_whole());
}

/// Asserts that each link is right or unavailable, and counts the second kind.
#[track_caller]
pub(crate) fn count_unavailable(replica: &Replica, links: &[Link]) -> usize {
    let view = replica.view();
    let unavailable = |link: &&Link| match view.get(&link.key) {
        Ok(found) => {
            assert_eq!(found.as_ref(), Some(*link));
            false
        }
        Err(_) => true,
    };
    links.iter().filter(unavailable).count()
}

/// Every file under `folder`, relative to it.
pub(crate) fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = ["", "log", "shards"].map(|sub| fs::read_dir(folder.join(sub)));
    let paths = entries.into_iter().flatten().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter(|path| path.is_file()).collect();
    files.sort();
    files.iter().map(|path| path.strip_prefix(folder).unwrap().to_owned()).collect()
}

/// A folder where syncing costs nothing, if the host has one.
pub(crate) fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

pub(crate) fn copy(folder: &Path) -> tempfile::TempDir {
    let copy = scratch();
    for file in files(folder) {
        fs::create_dir_all(copy.path().join(&file).parent().unwrap()).unwrap();
        fs::copy(folder.join(&file), copy.path().join(&file)).unwrap();
    }
    copy
}
