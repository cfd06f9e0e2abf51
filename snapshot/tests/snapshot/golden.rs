//! `tests/golden/format-1` is never written again. If this test fails, the format has changed.

use std::path::Path;

use atalho_snapshot::*;

use crate::fixture::*;

#[test]
fn a_folder_in_format_1_opens_whole_and_takes_more() {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/format-1");
    let expected = [links(0..50, 0), links(50..70, 1)].concat();
    let (replica, faults) = Replica::open_read_only(&golden, tiny()).unwrap();
    assert!(faults.is_empty(), "{faults:?}");
    assert_holds(&replica, &expected);
    assert_eq!(rules_of(&replica), [rule(0, 1), rule(1, 1)]);
    let view = replica.view();
    view.slots().iter().for_each(|slot| view.verify(slot).unwrap());

    let folder = copy(&golden);
    let replica = Replica::open(folder.path(), tiny()).unwrap();
    replica.apply([delta(2, links(70..80, 0))]).unwrap();
    compact_all(&replica).unwrap();
    assert_holds(&replica, &[expected, links(70..80, 0)].concat());
}
