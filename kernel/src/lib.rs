//! Linux behind safe types: rings, sockets, mappings, CPU pinning and limits.
//!
//! All of atalho's `unsafe` is here, and nothing here knows what a link is.

#![allow(unsafe_code)]

mod background;
mod cpu;
mod held;
mod host;
mod listen;
mod mapping;
mod ring;
mod sigbus;

pub use background::{give_way, give_way_now_and_then, run_when_idle};
pub use cpu::{allowed_cpus, pin_to_cpu, prefetch, wake_promptly};
pub use held::HeldListeners;
pub use host::{
    Disk, boot_id, host_name, is_clock_synchronised, is_out_of_descriptors, kernel_release,
    locked_memory_limit, memory_limit, raise_open_files_limit, resident_bytes,
};
pub use listen::listen_shared;
pub use mapping::{
    Mapping, allow_huge_pages, expect_random_reads, expect_read, forget_cached_pages, read_once,
};
pub use ring::{Chunk, Event, Pace, Ring, SocketId, Wait};
