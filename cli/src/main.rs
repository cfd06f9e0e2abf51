//! The program. All else is in the library, which Cargo can compile while the control plane is still
//! being optimised. A binary would wait for that.

/// Rows are allocated on one thread and freed on another, which took glibc's a third of an import's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    atalho_cli::run()
}
