use std::collections::BTreeMap;

use atalho_link::{Key, Link, RegionId, Timestamp};
use atalho_snapshot::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::fixture::*;

const KEYS: u32 = 120;

#[derive(Clone, Debug)]
enum Operation {
    /// A writer's next delta, with links in any order of versions.
    Apply(u16, Vec<(u32, u64)>),
    Repeat,
    Compact,
    Map,
    Restart,
    /// Carry on with a new replica made from this one.
    Bootstrap,
}

fn operation() -> impl Strategy<Value = Operation> {
    let links = prop::collection::vec((0..KEYS, 0..6u64), 0..30);
    prop_oneof![
        5 => (1..4u16, links).prop_map(|(writer, links)| Operation::Apply(writer, links)),
        1 => Just(Operation::Repeat),
        4 => Just(Operation::Compact),
        1 => Just(Operation::Map),
        2 => Just(Operation::Restart),
        1 => Just(Operation::Bootstrap),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(40) })]

    #[test]
    fn a_replica_equals_a_plain_map_after_any_history(
        operations in prop::collection::vec(operation(), 1..30),
        memory_bytes in prop_oneof![Just(0), Just(4000), Just(u64::MAX)],
    ) {
        let options = Options { memory_bytes, ..tiny() };
        let mut folder = scratch();
        let mut replica = build(folder.path(), &[], &options);
        let (mut map, mut cursor, mut sent) = (BTreeMap::<Key, Link>::new(), Cursor::default(), Vec::new());
        for operation in operations {
            match operation {
                Operation::Apply(writer, links) => {
                    let links: Vec<_> = links.into_iter().map(|(n, edit)| link(n, edit)).collect();
                    for link in &links {
                        if map.get(&link.key).is_none_or(|held| held.version < link.version) {
                            map.insert(link.key.clone(), link.clone());
                        }
                    }
                    let writer = WriterId::new(RegionId(writer), Timestamp::ZERO);
let sequence = cursor.get(writer) + 1;
                    cursor.advance(writer, sequence);
                    sent.push(Delta { links, ..Delta::empty(writer, sequence) });
                    replica.apply(sent.last().cloned())?;
                }
                Operation::Repeat => replica.apply(sent.iter().rev().cloned())?,
                Operation::Compact => drop(replica.compact_if_due()?),
                Operation::Map => drop(replica.map_next()?),
                Operation::Restart => {
                    drop(replica);
                    replica = Replica::open(folder.path(), options.clone())?;
                }
                Operation::Bootstrap => {
                    let next_folder = scratch();
                    let next = Replica::open(next_folder.path(), options.clone())?;
                    repair(&next, &replica)?;
                    (replica, folder) = (next, next_folder);
                }
            }
            let view = replica.view();
            prop_assert_eq!(view.cursor(), &cursor);
            prop_assert!(replica.stats().mapped_bytes <= memory_bytes);
            for key in (0..KEYS).map(|n| link(n, 0).key) {
                prop_assert_eq!(view.get(&key)?, map.get(&key).cloned());
            }
        }

        let (other_folder, links) = (scratch(), Vec::from_iter(map.into_values()));
        let rebuilt = build(other_folder.path(), &links, &Options::default());
        for range in replica.view().slots().iter().map(Slot::range).chain([ShardRange::ALL]) {
            prop_assert_eq!(replica.view().digest(range)?, rebuilt.view().digest(range)?);
        }
    }
}

#[test]
fn a_gap_is_refused_and_changes_nothing() {
    let folder = scratch();
    let replica = build(folder.path(), &[], &tiny());
    let refused = replica.apply([delta(1, links(0..1, 0)), delta(3, links(1..2, 0))]);
    assert!(matches!(refused, Err(Error::Gap { expected: 2, found: 3, .. })));
    assert_eq!(replica.view().get(&link(0, 0).key).unwrap(), None);
}

#[test]
fn a_view_outlives_the_shards_that_it_was_taken_from() {
    let folder = scratch();
    let replica = build(folder.path(), &links(0..50, 0), &tiny());
    let before = replica.view();
    replica.apply([delta(1, links(0..50, 1))]).unwrap();
    compact_all(&replica).unwrap();
    assert_eq!(before.get(&link(7, 0).key).unwrap(), Some(link(7, 0)));
    assert_holds(&replica, &links(0..50, 1));
}

#[test]
fn deltas_go_on_while_shards_are_compacted() {
    let folder = scratch();
    let replica = build(folder.path(), &links(0..200, 0), &tiny());
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| {
            for edit in 1..=40 {
                replica.apply([delta(edit, links(0..200, edit))]).unwrap();
                assert_holds(&replica, &links(0..200, edit));
            }
        });
        while !writing.is_finished() {
            replica.compact_if_due().unwrap();
        }
    });
    drop(replica);
    assert_holds(&Replica::open(folder.path(), tiny()).unwrap(), &links(0..200, 40));
}

#[test]
fn a_replica_keeps_its_data_when_shown_another_cluster() {
    let folder = scratch();
    let replica = build(folder.path(), &links(0..9, 0), &tiny());
    assert!(matches!(replica.join(Identity::random()), Err(Error::OtherCluster { ours: 7, .. })));
    assert!(matches!(Replica::open(folder.path(), tiny()), Err(Error::Locked(_))));
    assert_holds(&replica, &links(0..9, 0));
}

#[test]
fn a_replica_that_was_ahead_of_its_cluster_rewinds() {
    let (ours, theirs) = (scratch(), scratch());
    let [replica, source] = [&ours, &theirs].map(|f| build(f.path(), &links(0..60, 0), &tiny()));
    replica.apply([delta(1, links(50..70, 1))]).unwrap();
    for range in source.view().slots().iter().map(Slot::range) {
        let file = source.view().export(range).unwrap().concat();
        replica.install(range, &file, &Cursor::default(), &replica.view()).unwrap();
    }
    replica.rewind().unwrap();
    drop(replica);
    let replica = Replica::open(ours.path(), tiny()).unwrap();
    assert_holds(&replica, &links(0..60, 0));
    assert_eq!(replica.view().get(&link(65, 1).key).unwrap(), None);
    assert_eq!(replica.view().cursor(), &Cursor::default());
}
