//! What the host is, and how much of it this process may use.

use std::path::Path;
use std::{fs, io};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// What this machine calls itself.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// The version of Linux, as `uname -r` prints it.
pub fn kernel_release() -> String {
    rustix::system::uname().release().to_string_lossy().into()
}

/// Whether a time service keeps the clock right.
pub fn is_clock_synchronised() -> io::Result<bool> {
    // SAFETY: `timex` holds only integers, and with no mode set the call only fills it in.
    match unsafe { libc::adjtimex(&mut std::mem::zeroed()) } {
        -1 => Err(io::Error::last_os_error()),
        state => Ok(state != libc::TIME_ERROR),
    }
}

/// A file system, in bytes.
pub struct Disk {
    /// Its size.
    pub size: u64,
    /// What a user other than root can still write.
    pub free: u64,
}

impl Disk {
    /// The one that holds `path`.
    pub fn of(path: &Path) -> io::Result<Self> {
        let disk = rustix::fs::statvfs(path)?;
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        Ok(Self { size: bytes(disk.f_blocks), free: bytes(disk.f_bavail) })
    }
}

/// The memory that this process has in use, mapped files included.
pub fn resident_bytes() -> Option<u64> {
    let pages: u64 =
        fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

/// The memory that this process may lock. None means any amount.
pub fn locked_memory_limit() -> Option<u64> {
    getrlimit(Resource::Memlock).current
}

/// A number that changes whenever the machine starts, or zero if the host does not say.
pub fn boot_id() -> u64 {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    u64::from_str_radix(id.replace('-', "").get(..16).unwrap_or_default(), 16).unwrap_or(0)
}

/// Raises the limit on open files as far as it goes, and returns it.
pub fn raise_open_files_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this is refused, the limit read back below is still the one in force.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Whether this process, or the whole host, may open no more files.
pub fn is_out_of_descriptors(error: &std::io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// The host's memory, or the tightest cgroup limit on this process if that is less.
pub fn memory_limit() -> Option<u64> {
    memory_limit_under(Path::new("/"))
}

fn memory_limit_under(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(root.join(path)).unwrap_or_default();
    let host = read("proc/meminfo".as_ref()).lines().find_map(|line| {
        let kibibytes = line.strip_prefix("MemTotal:")?.strip_suffix("kB")?;
        kibibytes.trim().parse::<u64>().ok()?.checked_mul(1024)
    });
    let mut limits = Vec::from_iter(host);
    for line in read("proc/self/cgroup".as_ref()).lines() {
        let (mount, files, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", &["memory.max", "memory.high"][..], group),
            [_, "memory", group] => ("sys/fs/cgroup/memory", &["memory.limit_in_bytes"][..], group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let values = files.iter().map(|file| read(&Path::new(mount).join(group).join(file)));
            limits.extend(values.filter_map(|value| value.trim().parse::<u64>().ok()));
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [("proc/meminfo", "MemTotal:   8 kB\n")].iter().chain(files) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        memory_limit_under(root.path())
    }

    #[test]
    fn the_tightest_of_the_host_and_every_enclosing_cgroup_counts() {
        assert_eq!(limit_with(&[]), Some(8192));
        let version_2 = [
            ("proc/self/cgroup", "0::/a/b\n"),
            ("sys/fs/cgroup/a/b/memory.max", "max\n"),
            ("sys/fs/cgroup/a/memory.max", "4096\n"),
        ];
        assert_eq!(limit_with(&version_2), Some(4096));
        let version_1 = [
            ("proc/self/cgroup", "3:cpu:/\n4:memory:/a\n"),
            ("sys/fs/cgroup/memory/a/memory.limit_in_bytes", "2048\n"),
        ];
        assert_eq!(limit_with(&version_1), Some(2048));
    }
}
