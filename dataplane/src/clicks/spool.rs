//! The batches that no control plane has taken yet, a file to each, in `clicks/`.
//!
//! A file is named for its batch. It is a run of frames: a length in 4 bytes, the XXH3 of the
//! tallies in 8, both little-endian, and the tallies. Where the disk fails, a few wait in memory.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use atalho_link::Timestamp;
use twox_hash::XxHash3_64;

use crate::metrics::ClickCounters;

const EXTENSION: &str = "clicks1";
/// A batch takes no more flushes once it has this much.
const BATCH_BYTES: u64 = 256 << 10;
const HEAD_BYTES: usize = 12;
const UNSAVED_BYTES_MAX: u64 = 16 << 20;

pub(super) struct Spool {
    folder: PathBuf,
    bytes_max: u64,
    /// Oldest first.
    batches: VecDeque<SpooledBatch>,
    /// The newest has not been sent, and so can still grow.
    is_open: bool,
    is_failing: bool,
    pub(super) counters: Arc<ClickCounters>,
}

struct SpooledBatch {
    id: String,
    bytes: u64,
    /// Its frames, if they are not in a file.
    unsaved: Option<Vec<u8>>,
}

impl Spool {
    pub(super) fn open(folder: PathBuf, bytes_max: u64, counters: Arc<ClickCounters>) -> Self {
        let found = fs::read_dir(&folder).into_iter().flatten().flatten().filter_map(|entry| {
            let id = entry.file_name().to_str()?.strip_suffix(EXTENSION)?.strip_suffix('.')?.into();
            Some(SpooledBatch { id, bytes: entry.metadata().ok()?.len(), unsaved: None })
        });
        let mut batches = Vec::from_iter(found);
        batches.sort_by(|a, b| a.id.cmp(&b.id));
        let mut spool = Self {
            folder,
            bytes_max,
            batches: batches.into(),
            is_open: false,
            is_failing: false,
            counters,
        };
        spool.trim();
        spool
    }

    pub(super) fn append(&mut self, tallies: &[u8]) {
        let frame = [
            &tallies.len().to_le_bytes()[..4],
            &XxHash3_64::oneshot(tallies).to_le_bytes(),
            tallies,
        ]
        .concat();
        let open = self.batches.pop_back_if(|newest| self.is_open && newest.bytes < BATCH_BYTES);
        let mut batch = open.unwrap_or_else(SpooledBatch::new);
        if batch.unsaved.is_none() {
            let saved = self.save(&batch.id, &frame);
            if let (Err(cause), false) = (&saved, self.is_failing) {
                tracing::warn!(
                    "cannot write to {}, so clicks wait in memory: {cause}",
                    self.folder.display()
                );
            }
            self.is_failing = saved.is_err();
            if self.is_failing {
                // What its file has so far stays a batch. The frame that was cut short is never read.
                let unsaved = SpooledBatch { unsaved: Some(Vec::new()), ..SpooledBatch::new() };
                let saved = std::mem::replace(&mut batch, unsaved);
                if saved.bytes == 0 {
                    drop(fs::remove_file(self.path(&saved.id)))
                } else {
                    self.batches.push_back(saved)
                }
            }
        }
        batch.unsaved.iter_mut().for_each(|frames| frames.extend_from_slice(&frame));
        batch.bytes += frame.len() as u64;
        self.batches.push_back(batch);
        self.is_open = true;
        self.trim();
    }

    /// The id and the tallies of the oldest batch, which stays as it is from now on. One that
    /// cannot be read goes to the back.
    pub(super) fn oldest(&mut self) -> Option<(String, Vec<u8>)> {
        self.is_open &= self.batches.len() > 1;
        let SpooledBatch { id, bytes, unsaved } = self.batches.front()?;
        let frames = match unsaved.clone().map_or_else(|| fs::read(self.path(id)), Ok) {
            Ok(frames) => frames,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(cause) => {
                tracing::warn!("cannot read {} for now: {cause}", self.path(id).display());
                self.batches.rotate_left(1);
                self.is_open = false;
                return None;
            }
        };
        let (tallies, sound_bytes) = unframe(&frames);
        if (sound_bytes as u64) < *bytes {
            tracing::warn!(
                "{} is damaged, and the clicks after byte {sound_bytes} are lost",
                self.path(id).display()
            );
            self.counters.lost_batches.add(1);
        }
        let id = id.clone();
        self.batches[0].bytes = sound_bytes as u64;
        Some((id, tallies))
    }

    pub(super) fn remove(&mut self, id: &str) {
        // If it stays, it is sent again after a restart, and is known then.
        drop(fs::remove_file(self.path(id)));
        self.batches.pop_front_if(|oldest| oldest.id == id);
        self.counters.spool_bytes.set(self.batches.iter().map(|batch| batch.bytes).sum());
    }

    /// Over either bound, the oldest go.
    fn trim(&mut self) {
        let bytes = |batches: &VecDeque<SpooledBatch>, unsaved_only: bool| {
            batches
                .iter()
                .filter(|batch| !unsaved_only || batch.unsaved.is_some())
                .map(|batch| batch.bytes)
                .sum::<u64>()
        };
        while bytes(&self.batches, true) > UNSAVED_BYTES_MAX
            && let Some(index) = self.batches.iter().position(|batch| batch.unsaved.is_some())
        {
            self.batches.remove(index);
            self.counters.lost_batches.add(1);
        }
        while self.batches.len() > 1 && bytes(&self.batches, false) > self.bytes_max {
            self.remove(&self.batches[0].id.clone());
            self.counters.lost_batches.add(1);
        }
        self.counters.spool_bytes.set(bytes(&self.batches, false));
    }

    fn save(&self, id: &str, frame: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        File::options().create(true).append(true).mode(0o600).open(self.path(id))?.write_all(frame)
    }

    fn path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.{EXTENSION}"))
    }
}

impl SpooledBatch {
    fn new() -> Self {
        Self {
            id: format!("{:012x}{:020x}", Timestamp::now().millis(), rand::random::<u128>() >> 48),
            bytes: 0,
            unsaved: None,
        }
    }
}

/// The tallies of the frames before the first that is not sound, and the length of those frames.
fn unframe(frames: &[u8]) -> (Vec<u8>, usize) {
    let (mut tallies, mut rest) = (Vec::new(), frames);
    while let Some(([l0, l1, l2, l3, checksum @ ..], after)) =
        rest.split_first_chunk::<HEAD_BYTES>()
        && let Some((frame, after)) =
            after.split_at_checked(u32::from_le_bytes([*l0, *l1, *l2, *l3]) as usize)
        && XxHash3_64::oneshot(frame).to_le_bytes() == *checksum
    {
        tallies.extend_from_slice(frame);
        rest = after;
    }
    (tallies, frames.len() - rest.len())
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;

    use super::*;

    fn drain(spool: &mut Spool) -> Vec<Vec<u8>> {
        Vec::from_iter(std::iter::from_fn(|| {
            let (id, tallies) = spool.oldest()?;
            spool.remove(&id);
            Some(tallies)
        }))
    }

    #[test]
    fn a_batch_that_was_sent_never_changes_and_damage_costs_only_what_follows_it() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Spool::open(folder.path().into(), u64::MAX, Arc::default());
        let mut spool = open();
        [b"a", b"b", b"c"].iter().for_each(|tallies| spool.append(*tallies));
        let (id, _) = spool.oldest().unwrap();
        spool.append(b"d");
        assert_eq!(spool.oldest(), Some((id.clone(), b"abc".into())));

        let whole = fs::read(spool.path(&id)).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            let sound = at / (HEAD_BYTES + 1);
            assert!(
                [&flipped, &whole[..at]].iter().all(|frames| unframe(frames).0 == b"abc"[..sound])
            );
        }
        let mut found = drain(&mut open());
        found.sort();
        assert_eq!((found, drain(&mut open()).len()), (vec![b"abc".into(), b"d".into()], 0));
    }

    #[test]
    fn a_batch_that_cannot_be_read_is_kept_and_holds_up_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(folder.path().into(), u64::MAX, Arc::default());
        spool.append(b"a");
        let (id, _) = spool.oldest().unwrap();
        let (path, away) = (spool.path(&id), folder.path().join("away"));
        spool.append(b"b");
        fs::rename(&path, &away).and_then(|()| fs::create_dir(&path)).unwrap();
        assert_eq!([drain(&mut spool), drain(&mut spool)], [vec![], vec![b"b".to_vec()]]);
        fs::remove_dir(&path).and_then(|()| fs::rename(&away, &path)).unwrap();
        assert_eq!(drain(&mut spool), [b"a"]);
    }

    #[test]
    fn a_full_spool_drops_its_oldest_and_one_without_a_disk_uses_memory() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("file"), "").unwrap();
        let default = limit("A node's spool").value() as u64;
        let in_memory = limit("The spool in memory, while the disk fails").value();
        let in_memory = u8::try_from(in_memory >> 20).unwrap();
        let count = in_memory + 4;
        for (path, bytes_max, kept) in [("clicks", 4 << 20, 4), ("file/clicks", default, in_memory)]
        {
            let mut spool = Spool::open(folder.path().join(path), bytes_max, Arc::default());
            (0..count).for_each(|number| spool.append(&vec![number; (1 << 20) - HEAD_BYTES]));
            let firsts =
                drain(&mut spool).into_iter().filter_map(|tallies| tallies.first().copied());
            assert!(
                firsts.eq(count - kept..count)
                    && spool.counters.lost_batches.get() == u64::from(count - kept)
            );
        }
    }
}
