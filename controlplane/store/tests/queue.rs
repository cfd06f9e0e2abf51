//! The delay queue, on a real store.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_store::{Db, Process, Queue, QueueRow, Segment, Stored};
use parking_lot::Mutex;

#[tokio::test]
async fn each_item_comes_once_and_never_early_and_nothing_is_left() {
    let folder = tempfile::tempdir().unwrap();
    let store = atalho_store_sqlite::Sqlite::open(&folder.path().join("db")).unwrap();
    let clock = Arc::new(Mutex::new(Timestamp::ZERO));
    let time = clock.clone();
    let db = Db::new(
        Arc::new(store),
        Process::new(move || *time.lock(), rand::SeedableRng::seed_from_u64(1)),
    );
    db.process.clock.resume(None, Duration::ZERO);
    db.store.prepare(&[QueueRow::TABLE]).await.unwrap();
    let (queue, start) = (Queue::new(&db, format_args!("test")), db.process.now());
    // Several partitions in one bucket, one second with several batches, and buckets far apart.
    let seconds = (0..3000).map(|n| 100 + n / 3).chain([5000; 500]).chain((1..30).map(|n| n << 20));
    let times = Vec::from_iter(seconds.map(|seconds| start + Duration::from_secs(seconds)));
    for third in 0..3 {
        let items = times.iter().copied().zip(0_usize..).skip(third).step_by(3);
        queue.push(items.collect()).await.unwrap();
    }

    let mut taken = Vec::new();
    for now in [50, 600, 6000, 1 << 30].map(|seconds| start + Duration::from_secs(seconds)) {
        *clock.lock() = now;
        let queue = Queue::<usize>::new(&db, format_args!("test"));
        while let batches = queue.due(now, 100).await.unwrap()
            && !batches.is_empty()
        {
            futures_util::future::try_join_all(batches.iter().map(|b| queue.remove(b)))
                .await
                .unwrap();
            taken.extend(batches.into_iter().flat_map(|batch| batch.items));
        }
        let due = times.iter().filter(|time| time.millis().next_multiple_of(1000) <= now.millis());
        taken.sort();
        assert!(taken.iter().copied().eq(0..due.count()));
    }
    assert!(db.scan::<QueueRow>(Segment { index: 0, count: 1 }, None).await.unwrap().0.is_empty());
}
