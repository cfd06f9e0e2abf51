//! The index on SQLite, against a sorted set.

use std::collections::BTreeSet;
use std::sync::Arc;

use atalho_link::Slug;
use atalho_store::{Process, Segment, Stored};
use atalho_store_sqlite::Sqlite;
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::*;

const NOW: u64 = 1 << 40;

fn record(millis: u64, number: u32) -> Record {
    let mut record = Record::blank(Timestamp::from_millis(millis));
    record.id = format!("{millis:012x}{number:012x}");
    record.link.key = Slug::from_stored(&format!("é {number}")).into();
    (record.owner, record.tags) = ("ann".into(), vec![format!("t{}", number % 3)]);
    record
}

async fn all_of(index: &LinkIndex, tag: Option<&str>, limit: u32) -> Vec<Listed> {
    let (list, mut seen) = (List { owner: Some("ann"), tag }, Vec::<Listed>::new());
    while let links = index.next(&list, seen.last().map(|last| &*last.id), limit).await.unwrap()
        && !links.is_empty()
    {
        seen.extend(links);
    }
    seen
}

#[tokio::test]
async fn a_list_runs_newest_first_whatever_form_its_rows_have() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1));
    let process = Process::new(|| Timestamp::from_millis(NOW), StdRng::seed_from_u64(2));
    let db = Db::new(Arc::new(Sqlite::open(&folder.path().join("db")).unwrap()), process);
    db.store.prepare(&[IndexRow::TABLE]).await.unwrap();
    let [old, index] =
        [Layout::FIRST, Layout::COMPACT].map(|layout| LinkIndex::new(db.clone(), layout));
    // A crowded slot, the slots on both sides of a bucket's edge, and buckets far apart.
    let mut records = Vec::from_iter((0..1200).map(|number| {
        let spread = [8, 700, 1 << 30][number as usize % 7 / 3];
        record(NOW + 4 - random.random_range(0..spread), number)
    }));
    for (number, some) in records[..900].chunks(20).enumerate() {
        (if number % 5 == 0 { &old } else { &index }).add_new(some).await.unwrap();
    }
    index.add_new(&records[900..]).await.unwrap();
    for repaired in records.iter().step_by(9) {
        index.add(repaired, None).await.unwrap();
    }
    // Another key for one id.
    records.push(Record { id: records[1].id.clone(), ..record(0, 1 + 3 * 1200) });
    index.add_new(&records[1200..]).await.unwrap();

    let expected = |records: &[Record], tag: Option<&str>| {
        let listed = records.iter().filter(|record| tag.is_none_or(|tag| record.tags[0] == tag));
        Vec::from_iter(BTreeSet::from_iter(listed.map(Listed::from)).into_iter().rev())
    };
    for (tag, limit) in [(None, 1000), (None, 17), (Some("t1"), 1)] {
        assert_eq!(all_of(&index, tag, limit).await, expected(&records, tag));
    }
    let kept = records.split_off(600);
    try_join_all(records.iter().skip(2).map(|record| index.remove(record))).await.unwrap();
    let kept = [&records[..2], &kept].concat();
    assert_eq!(all_of(&index, Some("t1"), 50).await, expected(&kept, Some("t1")));

    try_join_all(kept.iter().map(|record| index.untag(record))).await.unwrap();
    let tells_of_no_tag = async |rows: Vec<IndexRow>| {
        assert!(rows.iter().all(|row| row.short_id.is_none() || !row.list.contains(":t")));
        Ok(())
    };
    db.for_each_page(Segment { index: 0, count: 1 }, tells_of_no_tag).await.unwrap();
}
