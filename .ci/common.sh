# shellcheck shell=bash
# What every suite begins with: the repository's root, the pinned Rust, the seed, and its helpers.
set -euo pipefail
self=$(realpath "$0")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
self=$(realpath --relative-to . "$self")
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
mkdir -p "$target/ci"
# With CI set, a test fails where it would otherwise skip what the machine forbids.
export CI=true CARGO_INCREMENTAL=${CARGO_INCREMENTAL:-0} PATH=$target/lints/bin:$PATH:/usr/sbin

fail() {
    echo "$self: $*" >&2
    exit 1
}

# shellcheck source=.ci/tools.sh
source .ci/tools.sh
need_rust

SEED=${SEED:-$((16#$(git rev-parse HEAD | cut -c 1-7)))}
[[ $SEED =~ ^(0|[1-9][0-9]{0,14})$ ]] || fail "SEED must be a number of up to 15 digits, not $SEED"
export SEED

# seeded NAME=VALUE...: exports each, unless the caller has set it, and prints the command that replays them.
seeded() {
    local pair name replay=()
    for pair; do
        name=${pair%%=*}
        export "$name=${!name:-${pair#*=}}"
        replay+=("$name=${!name}")
    done
    echo "To replay: ${replay[*]} $self"
}

# Every suite builds the whole workspace, since a part of it would get other features and a build of its own.
build() {
    need cc
    cargo build --workspace --locked --all-targets
}

# shown LOG COMMAND...: runs it, and shows its output as it goes to that file. Unlike tee, this does
# not wait for a process that the command has left behind.
shown() {
    : >"$1"
    { echo "$BASHPID" && exec "${@:2}" >>"$1" 2>&1; } | { read -r pid && tail -n +1 -f -s 0.1 --pid "$pid" "$1"; }
}

# tested COMMAND...: runs cargo test or pytest, and fails also if no test passed.
tested() {
    local log=$target/ci/${self##*/}.tests.log
    shown "$log" "$@"
    grep -aqE '^(test result: ok\.|=+)( .*)? [1-9][0-9]* passed' "$log" || fail "no test ran: $*"
}

# A prefix for long work. Beside another suite, it gets only the time that the other one leaves.
patiently=(env)
# shellcheck disable=SC2034 # for the suites
[[ ! -v CI_BESIDE ]] || patiently=(chrt --idle 0)
