//! A file of links, read ahead on a thread of its own.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;
use atalho_formats::{Entry, Input, Reader, Settings};
use atalho_protocol::v1;
use clap::Args;
use indicatif::ProgressBar;
use tokio::sync::mpsc::{self, Receiver};
use xxhash_rust::xxh3::Xxh3;

use crate::output::{note, progress};

/// A batch ends at either of these, so that it fits a call.
const BATCH_LINKS: usize = 1000;
const BATCH_BYTES: usize = 2 << 20;

#[derive(Args)]
#[command(next_help_heading = "Reading the file")]
pub(crate) struct Reading {
    /// Name columns by hand, by header or number: slug=Short name,url=2. `title=` leaves a field out
    #[arg(long, value_name = "FIELD=COLUMN")]
    map: Vec<String>,
    /// The zone of times that have none, such as Europe/Lisbon or +02:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// Whether 03/04/2025 begins with the day or the month
    #[arg(long, value_name = "ORDER", value_parser = ["dmy", "mdy"])]
    date_order: Option<String>,
    /// The file's encoding, such as windows-1252 [default: recognised]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The sheet of a workbook [default: the first that has links]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The site to which targets that begin with a slash belong
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
}

pub(crate) struct Opened {
    pub(crate) format: &'static str,
    pub(crate) has_slugs: bool,
    pub(crate) bar: ProgressBar,
    /// An error is the last, and means that the rest cannot be read.
    pub(crate) batches: Receiver<anyhow::Result<Vec<Entry>>>,
    /// Takes batches back, since they are far cheaper to free on the thread that made them.
    pub(crate) spent: std::sync::mpsc::Sender<Vec<Entry>>,
}

impl Reading {
    pub(super) fn options(&self) -> v1::ReadingOptions {
        v1::ReadingOptions {
            map: Some(self.map.join(",")),
            timezone: self.timezone.clone(),
            date_order: self.date_order.clone(),
            encoding: self.encoding.clone(),
            sheet: self.sheet.clone(),
            base_url: self.base_url.clone(),
        }
    }

    pub(crate) fn open(&self, path: &Path) -> anyhow::Result<Opened> {
        let settings = Settings::new(&self.options()).map_err(|cause| {
            clap::Error::raw(clap::error::ErrorKind::ValueValidation, cause + "\n")
        })?;
        let failure = format!("cannot read {}", path.display());
        let (input, length) = input(path).context(failure.clone())?;
        let bar = progress("reading", length);
        let reader =
            Reader::open(Box::new(bar.wrap_read(input)), settings).context(failure.clone())?;
        let format = reader.format();
        let has_slugs = reader.has_slugs();
        let (sender, batches) = mpsc::channel(2);
        let (spent, to_free) = std::sync::mpsc::channel();
        let shared = bar.clone();
        std::thread::spawn(move || {
            let hand_on = |batch| {
                let is_wanted = sender.blocking_send(Ok(batch)).is_ok();
                to_free.try_iter().for_each(drop);
                is_wanted
            };
            if let Err(cause) = read_all(reader, &shared, hand_on) {
                drop(sender.blocking_send(Err(anyhow::Error::new(cause).context(failure))));
            }
        });
        Ok(Opened { format, has_slugs, bar, batches, spent })
    }
}

fn input(path: &Path) -> io::Result<(Input, Option<u64>)> {
    if path.as_os_str() == "-" {
        return Ok((Box::new(io::stdin()), None));
    }
    let file = File::open(path)?;
    let length = Some(file.metadata()?.len()).filter(|&length| length > 0);
    Ok((Box::new(file), length))
}

/// The rows before a fault are handed on too. It ends when `take` says that nobody is left.
fn read_all(
    mut reader: Reader,
    bar: &ProgressBar,
    mut take: impl FnMut(Vec<Entry>) -> bool,
) -> Result<(), atalho_formats::Error> {
    let (mut batch, mut links, mut bytes) = (Vec::new(), 0, 0);
    loop {
        let next = reader.next_entry();
        for remark in reader.take_remarks() {
            bar.suspend(|| note(format_args!("note: {remark}")));
        }
        let Ok(Some(entry)) = next else {
            take(batch);
            return next.map(drop);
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

/// An import's id. The same file with the same `flags` gets the same, so a run that is repeated
/// goes on with its import, also after an upgrade. What can be read only once gets a new one.
pub(super) fn fingerprint(path: &Path, flags: &[u8]) -> anyhow::Result<String> {
    let mut hash = Xxh3::new();
    let mut buffer = vec![0; 1 << 16];
    hash.update(flags);
    if path.as_os_str() != "-" && path.is_file() {
        let failure = || format!("cannot read {}", path.display());
        let mut file = File::open(path).with_context(failure)?;
        while let length @ 1.. = file.read(&mut buffer).with_context(failure)? {
            hash.update(&buffer[..length]);
        }
    } else {
        hash.update(
            format!("{:?} {}", std::time::SystemTime::now(), std::process::id()).as_bytes(),
        );
    }
    Ok(format!("{:016x}", hash.digest()))
}
