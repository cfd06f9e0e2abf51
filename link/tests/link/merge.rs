use atalho_link::*;
use proptest::prelude::*;

fn at(millis: u64) -> Timestamp {
    Timestamp::from_millis(millis)
}

/// Versions from a small space, so that ties in every field are common.
fn version() -> impl Strategy<Value = Version> {
    (0..2u32, [0..3u64, 0..3, 0..3], 0..2u16).prop_map(|(generation, times, region)| {
        let [moderated, toggled, edited] = times.map(at);
        Version { generation, moderated, toggled, edited, region: RegionId(region) }
    })
}

fn link(version: Version) -> Link {
    let target = Target::parse(&format!("example.com/{version:?}"), &Schemes::default()).unwrap();
    let key = "docs".parse::<Slug>().unwrap().into();
    Link { key, version, target, behaviour: Behaviour::default(), options: Default::default() }
}

fn merge(versions: &[Version]) -> Option<Link> {
    versions.iter().copied().map(link).fold(None, |held: Option<Link>, link| {
        if link.supersedes(held.as_ref().map(|held| held.version)) { Some(link) } else { held }
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_merge_is_a_total_order(a in version(), b in version(), c in version()) {
        let beats = |winner, loser| link(winner).supersedes(Some(loser));
        let relations = [beats(a, b), beats(b, a), a == b];
        prop_assert_eq!(relations.iter().filter(|&&holds| holds).count(), 1);
        prop_assert!(!(beats(a, b) && beats(b, c)) || beats(a, c));
    }

    #[test]
    fn order_and_repeats_do_not_change_the_winner(
        (history, shuffled) in prop::collection::vec(version(), 1..8)
            .prop_flat_map(|history| (Just(history.clone()), Just(history.repeat(2)).prop_shuffle()))
    ) {
        prop_assert_eq!(merge(&history), merge(&shuffled));
    }

    #[test]
    fn a_change_beats_what_it_read_whatever_the_clock_says(read in version(), now in 0..5u64) {
        for change in [Change::Moderate, Change::Toggle, Change::Edit] {
            prop_assert!(read.after(change, at(now), RegionId(0)) > read);
        }
        prop_assert!(read.next_generation(at(now), RegionId(0)) > read);
    }

    #[test]
    fn a_block_beats_a_delete_which_beats_an_edit(
        read in version(),
        clocks in [0..9u64, 0..9, 0..9],
        regions in [0..3u16, 0..3, 0..3],
    ) {
        let after = |change, side: usize| read.after(change, at(clocks[side]), RegionId(regions[side]));
        prop_assert!(after(Change::Moderate, 0) > after(Change::Toggle, 1));
        prop_assert!(after(Change::Toggle, 1) > after(Change::Edit, 2));
    }
}
