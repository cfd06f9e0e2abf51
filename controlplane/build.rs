//! Has a file that is added to the console embedded too. Cargo would notice only edits.

fn main() {
    println!("cargo::rerun-if-changed=console");
}
