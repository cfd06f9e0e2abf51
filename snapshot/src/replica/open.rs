//! From the files in a folder to a replica, whatever state a crash or a bad disk left them in.

use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::{Options, Replica, common_cursor, oldest_folded, overlay};
use crate::directory::Directory;
use crate::format::manifest::{Listing, Manifest};
use crate::log::{self, Log, Replayed};
use crate::overlay::Overlay;
use crate::{Cursor, Error, Identity, ShardRange, Slot, View};

impl Replica {
    /// Opens the replica in `folder` for this process alone, or starts an empty one there.
    ///
    /// Damage is not an error: what is damaged is unavailable until it has been fetched again.
    pub fn open(folder: &Path, options: Options) -> Result<Self, Error> {
        let directory = Directory::for_writing(folder, options.write_hook.clone())?;
        let (view, faults) = load(&directory)?;
        let replica = Self::new(directory, options, view);
        // What it holds may have been erased just before it was closed.
        replica.writer.lock().flush.schedule_soon(&replica.view());
        if replica.view().identity.is_some() {
            let resumed = replica.reshape(|| replica.resume_log(!faults.is_empty()));
            // A full disk must not keep a node from serving what it has.
            resumed
                .unwrap_or_else(|error| tracing::error!("no delta can be taken for now: {error}"));
        }
        Ok(replica)
    }

    /// Opens the replica in `folder` as it is, and never writes there. Also returns what is wrong
    /// with its manifests and its log.
    pub fn open_read_only(folder: &Path, options: Options) -> Result<(Self, Vec<Error>), Error> {
        let directory = Directory::for_reading(folder);
        match load(&directory)? {
            (view, faults) if view.identity.is_some() => {
                Ok((Self::new(directory, options, view), faults))
            }
            (_, faults) => {
                let damaged = faults.into_iter().find(|fault| !fault.is_not_found());
                Err(damaged.unwrap_or_else(|| Error::NoSnapshot(folder.to_owned())))
            }
        }
    }

    /// The cluster of the replica in `folder`, if there is one whose manifest can be read.
    pub fn identity_in(folder: &Path) -> Option<Identity> {
        Directory::for_reading(folder).read_manifests().0.first().map(|manifest| manifest.identity)
    }

    /// Makes an empty replica part of a cluster, or checks that this one is part of it. Either
    /// way it is ready for deltas afterwards.
    pub fn join(&self, identity: Identity) -> Result<(), Error> {
        match self.view().identity {
            Some(ours) if ours == identity && self.writer.lock().log.is_some() => Ok(()),
            Some(ours) if ours == identity => self.reshape(|| self.resume_log(true)),
            Some(ours) => Err(Error::OtherCluster { ours: ours.cluster, theirs: identity.cluster }),
            None => self.reshape(|| {
                self.resume_log(false)?;
                let joined = self.commit(|view| view.identity = Some(identity));
                joined.inspect_err(|_| self.writer.lock().log = None)
            }),
        }
    }

    /// Opens the log for appending. Needs `reshaping`.
    fn resume_log(&self, rewrite_manifest: bool) -> Result<(), Error> {
        let view = self.view();
        if rewrite_manifest {
            // The manifest owns up to a damaged log before the evidence goes.
            self.write_manifest(&view)?;
        }
        self.writer.lock().log = Some(Log::resume(self.directory.clone(), view.position)?);
        Ok(())
    }

    fn new(directory: Directory, options: Options, view: View) -> Self {
        Self {
            directory: Arc::new(directory),
            options,
            latest: Arc::new(ArcSwap::from_pointee(view)),
            reshaping: Default::default(),
            writer: Default::default(),
            compactions: Default::default(),
        }
    }
}

fn load(directory: &Directory) -> Result<(View, Vec<Error>), Error> {
    let (manifests, faults) = directory.read_manifests();
    let manifest = manifests.into_iter().next();
    let mut faults: Vec<_> =
        faults.into_iter().map(Error::unless_fatal).collect::<Result<_, _>>()?;
    for fault in faults.iter().filter(|fault| manifest.is_some() || !fault.is_not_found()) {
        tracing::warn!("{fault}");
    }
    let mut view = View {
        identity: None,
        slots: [Slot::empty(ShardRange::ALL, 0)].into(),
        overlay: Overlay::default(),
        rules: Default::default(),
        cursor: Cursor::default(),
        position: 0,
        lost_deltas: false,
    };
    let Some(Manifest { identity, cursor, position: reached, lost_deltas, shards, rules }) =
        manifest
    else {
        return Ok((view, faults));
    };
    let slots: Arc<[Slot]> = open_shards(directory, &shards)?.into();
    let position = oldest_folded(&slots);
    view = View { identity: Some(identity), slots, cursor, position, lost_deltas, ..view };
    view.rules.extend(rules);

    let replayed = log::replay(directory, position, reached, |delta, end| {
        if end > reached {
            view.cursor.advance(delta.writer, delta.sequence);
            view.rules.extend(delta.rules);
        }
        overlay(&mut view, delta.links, end);
    })?;
    if let Replayed::Damaged { beyond, cause } = replayed {
        tracing::error!("every key gets 503 until the lost deltas are fetched again: {cause}");
        fall_back_on_shards(&mut view, beyond);
        faults.push(cause);
    }
    Ok((view, faults))
}

/// Reads the heads of all shards, several at a time: on a cold disk that is most of a start.
fn open_shards(directory: &Directory, listings: &[Listing]) -> Result<Vec<Slot>, Error> {
    const THREADS: usize = 8;
    let open = |listing: &Listing| {
        let shard = match directory.open_shard(listing) {
            Ok(shard) => Ok(Arc::new(shard)),
            Err(error) => Err(Arc::new(error.unless_fatal()?)),
        };
        if let (Err(error), Some(_)) = (&shard, listing.file) {
            tracing::error!("shard {} is set aside, and its keys get 503: {error}", listing.range);
        }
        Ok(Slot { listing: listing.clone(), shard })
    };
    std::thread::scope(|scope| {
        let runs = listings.chunks(listings.len().div_ceil(THREADS));
        let threads = runs.map(|run| scope.spawn(move || run.iter().map(open).collect::<Vec<_>>()));
        let threads: Vec<_> = threads.collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().expect("opening does not panic"))
            .collect()
    })
}

/// Gives up the log. The shards are older than what was served before, so none of it may be
/// served until the feed has brought the replica up to date.
fn fall_back_on_shards(view: &mut View, position: u64) {
    let mut slots = view.slots.to_vec();
    slots.iter_mut().for_each(|slot| slot.listing.folded = position);
    view.cursor = common_cursor(&slots);
    view.slots = slots.into();
    view.overlay = Overlay::default();
    view.position = position;
    view.lost_deltas = true;
}
