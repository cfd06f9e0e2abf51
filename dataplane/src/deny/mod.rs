//! The deny file: takedowns on this node alone, which need neither control plane nor store.

mod list;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use arc_swap::{ArcSwap, Cache};

pub(crate) use list::DenyList;

/// Looking is one `stat`, and unlike inotify it also works through links and on any file system.
const LOOK_EVERY: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(2);
const FILE_BYTES_MAX: u64 = 64 << 20;
const FAULTS_LOGGED: usize = 10;

/// One serving thread's handle on the latest list.
pub(crate) type DenyLists = Cache<Arc<ArcSwap<DenyList>>, Arc<DenyList>>;

/// Keeps a list in step with its file, until this is dropped.
pub(crate) struct DenyFile {
    pub(crate) latest: Arc<ArcSwap<DenyList>>,
    _stop: mpsc::Sender<()>,
}

impl DenyFile {
    /// The file is read once before this returns. It need not exist.
    pub(crate) fn watch(path: PathBuf) -> io::Result<Self> {
        let mut seen = signature(&path);
        let latest = Arc::new(ArcSwap::from_pointee(read(&path)?));
        let (shared, (stop, stopped)) = (latest.clone(), mpsc::channel());
        let watch = move || {
            // The list before is kept, so that no serving thread is the one to free it.
            let (mut before, mut _retired) = (seen, None);
            while stopped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                let now = signature(&path);
                // A file that is still being written would lift denials for a moment.
                if std::mem::replace(&mut before, now) == now && now != seen {
                    match read(&path) {
                        Ok(list) => (seen, _retired) = (now, Some(shared.swap(Arc::new(list)))),
                        Err(error) => {
                            tracing::error!("the last deny list still holds: {error}");
                            let _ = stopped.recv_timeout(RETRY);
                        }
                    }
                }
            }
        };
        std::thread::Builder::new().name("deny".into()).spawn(watch)?;
        Ok(Self { latest, _stop: stop })
    }
}

/// Changes whenever the file is written, replaced or removed.
fn signature(path: &Path) -> Option<(u64, u64, i64, i64)> {
    let file = fs::metadata(path).ok()?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

pub(crate) fn read(path: &Path) -> io::Result<DenyList> {
    let (mut bytes, name) = (Vec::new(), path.display());
    let failed = |cause: &dyn ToString| {
        io::Error::other(format!("cannot read {name}: {}", cause.to_string()))
    };
    match File::open(path).and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(DenyList::default()),
        Err(error) => return Err(failed(&error)),
        Ok(length) if length as u64 > FILE_BYTES_MAX => return Err(failed(&"it is over 64 MiB")),
        Ok(_) => {}
    }
    let list = DenyList::parse(&bytes);
    list.faults.iter().take(FAULTS_LOGGED).for_each(|fault| tracing::warn!("{name}, {fault}"));
    tracing::info!(entries = list.entries, skipped = list.faults.len(), "read {name}");
    Ok(list)
}
