use atalho_snapshot::*;

use crate::fixture::*;

#[test]
fn rules_outlast_restarts_and_compactions_and_a_replaced_one_stays_gone() {
    let folder = tempfile::tempdir().unwrap();
    let reopen = |replica| (drop(replica), Replica::open(folder.path(), tiny()).unwrap()).1;
    let replica = build(folder.path(), &links(0..50, 0), &tiny());
    let first = Delta { rules: vec![rule(0, 2), rule(1, 1)], ..delta(1, links(50..60, 0)) };
    replica.apply([first, Delta { rules: vec![rule(0, 1)], ..delta(2, vec![]) }]).unwrap();
    let replica = reopen(replica);
    assert_eq!(rules_of(&replica), [rule(0, 2), rule(1, 1)]);

    replica.install_rules(&[rule(0, 1)].into_iter().collect()).unwrap();
    let replica = reopen(replica);
    assert_eq!(rules_of(&replica), [rule(0, 1)]);
    compact_all(&replica).unwrap();
    assert_eq!(rules_of(&reopen(replica)), [rule(0, 1)]);
}

#[test]
fn a_delta_that_a_fetched_shard_overtook_still_brings_its_rules() {
    let (ours, theirs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let [replica, source] = [&ours, &theirs].map(|folder| build(folder.path(), &[], &tiny()));
    let delta = Delta { rules: vec![rule(0, 1)], ..delta(1, links(0..1, 0)) };
    source.apply([delta.clone()]).unwrap();
    repair(&replica, &source).unwrap();
    assert_eq!(replica.view().cursor(), source.view().cursor());
    replica.apply([delta]).unwrap();
    drop(replica);
    assert_eq!(rules_of(&Replica::open(ours.path(), tiny()).unwrap()), [rule(0, 1)]);
}
