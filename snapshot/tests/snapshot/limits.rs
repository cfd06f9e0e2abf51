use atalho_link::{Link, Schemes, Target};
use atalho_snapshot::*;

use crate::fixture::*;

#[test]
fn a_full_overlay_refuses_deltas_until_compaction_makes_room() {
    // The row has no figure, since the default depends on the machine.
    assert!(atalho_limits::limit("Changes that are not in a shard yet").figures.is_empty());
    let folder = scratch();
    let replica = build(folder.path(), &[], &Options { overlay_bytes: 5000, ..Options::default() });
    replica.apply([delta(1, links(0..50, 0))]).unwrap();
    assert!(matches!(replica.apply([delta(2, links(50..51, 0))]), Err(Error::OverlayFull(_))));
    assert_holds(&replica, &links(0..50, 0));
    compact_all(&replica).unwrap();
    assert_eq!(replica.stats().overlay_bytes, 0);
    replica.apply([delta(2, links(50..51, 0))]).unwrap();
    assert_holds(&replica, &links(0..51, 0));
}

#[test]
fn shards_beyond_the_memory_budget_cost_one_read_a_lookup() {
    let folder = scratch();
    let all = links(0..300, 0);
    let replica = build(folder.path(), &all, &Options { memory_bytes: 8000, ..tiny() });
    while replica.map_next().unwrap() {}
    let stats = replica.stats();
    assert!((4000..=8000).contains(&(stats.mapped_bytes + stats.index_bytes)), "{stats:?}");

    let (view, mut target, mut reads) = (replica.view(), TargetBuffer::default(), 0);
    for link in &all {
        let mut lookup = view.find(link.key.borrowed(), &[], &mut target);
        if let Lookup::OnDisk(read) = lookup {
            reads += 1;
            lookup = view.find(link.key.borrowed(), &[read.run(Vec::new())], &mut target);
        }
        assert!(matches!(lookup, Lookup::Found(_)));
        assert_eq!(target.as_bytes(), link.target.as_str().as_bytes());
    }
    assert!((1..all.len()).contains(&reads));
}

#[test]
fn the_longest_slugs_and_targets_survive_and_the_log_is_trimmed() {
    let longest = |n: u32, edit: u64| {
        let noise = (0..7980u32).map(|i| char::from(b'a' + (i.wrapping_mul(i ^ n) % 26) as u8));
        let target = format!("https://example.com/{}", String::from_iter(noise));
        let slug: atalho_link::Slug = format!("{n:_>255}").parse().unwrap();
        Link {
            key: slug.into(),
            target: Target::parse(&target, &Schemes::default()).unwrap(),
            options: atalho_link::LinkOptions::from_stored(&vec![
                b'a';
                atalho_link::OPTIONS_BYTES_MAX
                    * usize::from(n == 0)
            ])
            .unwrap(),
            ..link(n, edit)
        }
    };
    let folder = scratch();
    let replica = build(folder.path(), &links(0..2000, 0), &Options::default());
    for edit in 1..=14 {
        replica.apply([delta(edit, (0..100).map(|n| longest(n, edit)).collect())]).unwrap();
    }
    let segments =
        || files(folder.path()).iter().filter(|file| file.starts_with("log")).count() - 1;
    assert_eq!(segments(), 3);
    assert_holds(&Replica::open(copy(folder.path()).path(), tiny()).unwrap(), &[longest(0, 14)]);
    compact_all(&replica).unwrap();
    assert_eq!(segments(), 1);
    assert_holds(&replica, &Vec::from_iter((0..100).map(|n| longest(n, 14))));
    assert_holds(&replica, &links(0..2000, 0));
}
