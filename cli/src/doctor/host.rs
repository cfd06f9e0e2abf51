//! The kernel, the limits, the disk, the clock and the certificates.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use atalho_dataplane::Io;
use atalho_kernel::{Disk, Ring};
use atalho_link::Timestamp;
use bytesize::ByteSize;

use super::Finding;
use crate::serve::Setup;

/// What Linux has had by default since 5.4.
const BACKLOG_MIN: u64 = 4096;
/// Compaction needs room for two shards.
const DISK_FREE_MIN: u64 = 256 << 20;
/// A create waits for up to two syncs, and should take under 100 ms.
const SYNC_MAX: Duration = Duration::from_millis(50);
const RENEW_WITHIN: Duration = Duration::from_secs(14 * 24 * 60 * 60);

pub(super) fn examine(setup: &Setup) -> anyhow::Result<Vec<Finding>> {
    let mut findings = vec![kernel()];
    if let Some((io, connections)) = setup.serving() {
        findings.push(io_uring(io));
        findings.extend(limits(connections as u64));
    }
    findings.extend(disk(&setup.data()?));
    findings.push(clock());
    // The check of the settings tells of those that cannot be read.
    for certificate in setup.certificates().iter().flat_map(|certificates| certificates.all()) {
        let left = certificate.expires_at.since(Timestamp::now());
        let renew = "renew it; the new file is picked up by itself";
        let found = format!("{} expires {}", certificate.source.display(), certificate.expires_at);
        findings.push(
            Finding::new("certificate", found)
                .warn_if(left < RENEW_WITHIN, renew)
                .fail_if(left.is_zero(), renew),
        );
    }
    Ok(findings)
}

fn kernel() -> Finding {
    let release = atalho_kernel::kernel_release();
    let version = release.split(['.', '-']).map_while(|part| part.parse::<u32>().ok());
    Finding::new("kernel", format_args!("Linux {release}"))
        .warn_if(version.lt([6, 1]), "upgrade to Linux 6.1 or later, for io_uring")
}

fn io_uring(io: Io) -> Finding {
    let remedy = "allow io_uring_setup, io_uring_enter and io_uring_register, and set kernel.io_uring_disabled to 0; \
                  epoll takes more CPU";
    match Ring::probe() {
        Ok(()) => Finding::new("io_uring", "available"),
        Err(cause) => Finding::new("io_uring", cause)
            .warn_if(io == Io::Auto, remedy)
            .fail_if(io == Io::Uring, remedy),
    }
}

/// Those of this process. A service has the limits of its unit instead.
fn limits(connections: u64) -> Vec<Finding> {
    let files = atalho_kernel::raise_open_files_limit();
    let locked = atalho_kernel::locked_memory_limit();
    let backlog = fs::read_to_string("/proc/sys/net/core/somaxconn")
        .ok()
        .and_then(|text| text.trim().parse::<u64>().ok());
    let mut findings = vec![
        Finding::new("open files", format_args!("{files}, for {connections} connections")).warn_if(
            files <= connections,
            "raise `ulimit -Hn`, as the package's units do, or lower http.max_connections",
        ),
        Finding::new(
            "locked memory",
            locked.map_or("no limit".into(), |bytes| ByteSize(bytes).to_string()),
        )
        .warn_if(
            locked.is_some(),
            "lift `ulimit -l`, as the package's units do, so that mapped shards stay in memory",
        ),
    ];
    if let Some(length) = backlog {
        let remedy = "raise it, so that connections can wait through a restart";
        let found = Finding::new("backlog", format_args!("net.core.somaxconn is {length}"));
        findings.push(found.warn_if(length < BACKLOG_MIN, remedy));
    }
    findings
}

fn disk(data: &Path) -> Vec<Finding> {
    // A server would create the rest.
    let folder = data.ancestors().find(|folder| folder.exists()).unwrap_or(data);
    let room = Disk::of(folder).map(|Disk { size, free }| {
        let remedy = "free some room, or move the data folder";
        Finding::new(
            "disk",
            format_args!("{} free of {} at {}", ByteSize(free), ByteSize(size), folder.display()),
        )
        .warn_if(free < size / 10, remedy)
        .fail_if(free < DISK_FREE_MIN, remedy)
    });
    let time =
        time_to_sync(folder).with_context(|| format!("cannot write in {}", folder.display()));
    let is_slow = time.as_ref().is_ok_and(|time| *time > SYNC_MAX);
    let remedy = "run this as the server's user, and give that user the data folder";
    let writes = Finding::of("writes", time.map(|time| format!("a sync takes {time:.1?}")), remedy);
    room.into_iter()
        .chain([writes.warn_if(is_slow, "creates will be slow: put the data folder on an SSD")])
        .collect()
}

fn time_to_sync(folder: &Path) -> std::io::Result<Duration> {
    const SYNCS: u32 = 4;
    let path = folder.join(format!(".doctor-{:08x}", rand::random::<u32>()));
    let mut file = File::create_new(&path)?;
    let began = Instant::now();
    let written =
        (0..SYNCS).try_for_each(|_| file.write_all(&[0; 4096]).and_then(|()| file.sync_data()));
    let time = began.elapsed() / SYNCS;
    fs::remove_file(path).and(written).map(|()| time)
}

fn clock() -> Finding {
    let now = Timestamp::now();
    let kept = atalho_kernel::is_clock_synchronised();
    let state = match &kept {
        Ok(true) => "synchronised".into(),
        Ok(false) => "not synchronised".into(),
        Err(cause) => format!("of unknown quality ({cause})"),
    };
    Finding::new("clock", format_args!("{now}, {state}")).warn_if(
        !kept.unwrap_or(false),
        "run chrony or systemd-timesyncd: links start and expire by this clock",
    )
}
