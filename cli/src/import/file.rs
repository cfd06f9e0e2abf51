//! A file of links, read ahead on a thread of its own.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use atalho_formats::{Entry, Input, Reader, Settings, Survey};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio::sync::mpsc::{self, Receiver};
use twox_hash::XxHash3_64;

use crate::output::{note, progress};

/// A batch ends at either of these, so that it fits a call.
const BATCH_LINKS: usize = 1000;
const BATCH_BYTES: usize = 2 << 20;

/// A file's bytes, and how many there are if that is known.
type Measured = (Input, Option<u64>);

/// A file that can be read more than once. Standard input and pipes are copied to make one.
pub(super) struct Rereadable {
    file: File,
    is_copy: bool,
    failure: String,
}

pub(crate) struct Opened {
    pub(crate) format: &'static str,
    pub(crate) has_slugs: bool,
    pub(crate) bar: ProgressBar,
    /// Those that have been printed so far.
    pub(crate) remarks: Arc<Mutex<Vec<String>>>,
    /// An error is the last, and means that the rest cannot be read.
    pub(crate) batches: Receiver<anyhow::Result<Vec<Entry>>>,
    /// Takes batches back, since they are far cheaper to free on the thread that made them.
    pub(crate) spent: std::sync::mpsc::Sender<Vec<Entry>>,
}

impl Rereadable {
    pub(super) fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || {
            if path.as_os_str() != "-" && path.is_file() {
                return Ok((File::open(path)?, false));
            }
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut input(path)?.0, &mut copy).map(|_| (copy, true))
        };
        let (file, is_copy) = open().with_context(|| failure(path))?;
        Ok(Self { file, is_copy, failure: failure(path) })
    }

    /// An import's id. The same file with the same `flags` gets the same, so a run that is repeated
    /// goes on with its import, also after an upgrade. What can be read only once gets a new one.
    pub(super) fn fingerprint(&self, flags: &[u8]) -> anyhow::Result<String> {
        if self.is_copy {
            return Ok(format!("{:016x}", rand::random::<u64>()));
        }
        let (mut hash, mut buffer) = (XxHash3_64::new(), vec![0; 1 << 16]);
        let (mut file, _) = self.again().context(self.failure.clone())?;
        hash.write(flags);
        while let length @ 1.. = file.read(&mut buffer).context(self.failure.clone())? {
            hash.write(&buffer[..length]);
        }
        Ok(format!("{:016x}", hash.finish()))
    }

    /// What must be known of all of it first, and then its rows.
    pub(super) fn read(self, settings: Settings) -> anyhow::Result<(Survey, Opened)> {
        let read = || {
            let (reader, bar) = open(self.again(), settings.clone())?;
            bar.set_message("checking");
            let (survey, unread) = reader.survey().inspect_err(|_| bar.finish_and_clear())?;
            let (reader, bar) = match unread {
                Some(reader) => (reader, bar),
                None => {
                    bar.finish_and_clear();
                    open(self.again(), settings)?
                }
            };
            anyhow::Ok((survey, Opened::new(reader, bar, self.failure.clone())))
        };
        read().context(self.failure.clone())
    }

    fn again(&self) -> io::Result<Measured> {
        let mut file = self.file.try_clone()?;
        file.rewind().and_then(|()| with_length(file))
    }
}

impl Opened {
    /// For one pass.
    pub(crate) fn at(path: &Path, settings: Settings) -> anyhow::Result<Self> {
        let (reader, bar) = open(input(path), settings).with_context(|| failure(path))?;
        Ok(Self::new(reader, bar, failure(path)))
    }

    fn new(reader: Reader, bar: ProgressBar, failure: String) -> Self {
        let format = reader.format();
        let has_slugs = reader.has_slugs();
        let (sender, batches) = mpsc::channel(2);
        let (spent, to_free) = std::sync::mpsc::channel();
        let remarks = Arc::<Mutex<Vec<_>>>::default();
        let (shared, told) = (bar.clone(), remarks.clone());
        let tell = move |remark| {
            shared.suspend(|| note(format_args!("note: {remark}")));
            told.lock().push(remark);
        };
        std::thread::spawn(move || {
            let hand_on = |batch| {
                let is_wanted = sender.blocking_send(Ok(batch)).is_ok();
                to_free.try_iter().for_each(drop);
                is_wanted
            };
            if let Err(cause) = read_all(reader, tell, hand_on) {
                drop(sender.blocking_send(Err(anyhow::Error::new(cause).context(failure))));
            }
        });
        Self { format, has_slugs, bar, remarks, batches, spent }
    }
}

fn open(input: io::Result<Measured>, settings: Settings) -> anyhow::Result<(Reader, ProgressBar)> {
    let (input, length) = input?;
    let bar = progress("reading", length);
    Ok((Reader::open(Box::new(bar.wrap_read(input)), settings)?, bar))
}

fn failure(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn input(path: &Path) -> io::Result<Measured> {
    if path.as_os_str() == "-" {
        return Ok((Box::new(io::stdin()), None));
    }
    File::open(path).and_then(with_length)
}

fn with_length(file: File) -> io::Result<Measured> {
    let length = Some(file.metadata()?.len()).filter(|&length| length > 0);
    Ok((Box::new(file), length))
}

/// The rows before a fault are handed on too. It ends when `take` says that nobody is left.
fn read_all(
    mut reader: Reader,
    tell: impl Fn(String),
    mut take: impl FnMut(Vec<Entry>) -> bool,
) -> Result<(), atalho_formats::Error> {
    let (mut batch, mut links, mut bytes) = (Vec::new(), 0, 0);
    loop {
        let next = reader.next_entry();
        reader.take_remarks().into_iter().for_each(&tell);
        let Ok(Some(entry)) = next else {
            take(batch);
            // That fails if a flag has matched nothing.
            return next.and_then(|_| reader.survey()).map(drop);
        };
        let count = entry.links.as_ref().map_or(1, Vec::len);
        let size = entry.bytes();
        if !batch.is_empty() && (links + count > BATCH_LINKS || bytes + size > BATCH_BYTES) {
            links = 0;
            bytes = 0;
            if !take(std::mem::take(&mut batch)) {
                return Ok(());
            }
        }
        links += count;
        bytes += size;
        batch.push(entry);
    }
}
