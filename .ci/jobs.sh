# shellcheck shell=bash disable=SC2154 # common.sh comes first
# Runs checks for .ci/run and .ci/long, and sums them up. One that fails does not stop the others.

declare -A job_of
times=$(mktemp -d "$target/ci/times-XXXXXX")
summary=()
failed=()
trap 'kill "${job_of[@]}" 2>/dev/null || true; wait; rm -rf "$times"' EXIT

# choose NAME...: sets chosen to those of $all that are named, or to all of them, in the order of $all.
choose() {
    local name
    for name; do [[ " ${all[*]} " == *" $name "* ]] || fail "$name is none of: ${all[*]}"; done
    chosen=()
    for name in "${all[@]}"; do
        if (($# == 0)) || [[ " $* " == *" $name "* ]]; then chosen+=("$name"); fi
    done
}

heading() { printf '\n== %s, at %d s\n' "$1" "$SECONDS"; }

# start NAME MINUTES COMMAND...: timeout gives it a process group, and passes signals on to all of that.
# A session of its own would get an equal share of the cores from Linux, even at idle priority.
start() {
    # shellcheck disable=SC2016 # for the inner shell
    timeout --verbose --kill-after 1m "$2m" bash -c 'trap "echo \$SECONDS >\"\$0\"" EXIT; "$@"' "$times/$1" "${@:3}" </dev/null &
    job_of[$1]=$!
}

await() {
    local result=passed
    wait "${job_of[$1]}" || { result=FAILED && failed+=("$1"); }
    unset "job_of[$1]"
    summary+=("$(printf '%-12s%s %6s s' "$1" "$result" "$(cat "$times/$1" 2>/dev/null)")")
}

sum_up() {
    heading summary
    printf '%s\n' "${summary[@]}"
    ((${#failed[@]} == 0)) || fail "failed after $SECONDS s. To replay: SEED=$SEED $self ${failed[*]}"
    echo "Passed in $SECONDS s, with SEED=$SEED."
}
