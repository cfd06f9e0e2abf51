# shellcheck shell=bash
# What every testbed needs: a place to install into, a folder for this run, and an end to its servers.

testbed=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
mkdir -p "${CARGO_TARGET_DIR:-$testbed/../target}/testbed"
installed=$(cd "${CARGO_TARGET_DIR:-$testbed/../target}/testbed" && pwd)
run=$(mktemp -d "$installed/run-XXXXXX")
servers=()
namespaces=()

finish() {
    local status=${1:-$?}
    kill -KILL "${servers[@]}" 2>/dev/null || true
    wait 2>/dev/null
    for name in "${namespaces[@]}"; do ip netns delete "$name"; done
    if ((status != 0)); then tail -n 15 "$run"/*.log | cut -c 1-200 >&2 || true; fi
    rm -rf "$run"
}
trap finish EXIT

# fetch_jars NAME: those that files/NAME.xml lists, from Maven Central.
fetch_jars() {
    if ! cmp -s "$testbed/files/$1.xml" "$installed/$1/pom.xml"; then
        rm -rf "${installed:?}/$1"
        mvn -B -q -f "$testbed/files/$1.xml" dependency:copy-dependencies \
            -DincludeScope=runtime -DoutputDirectory="$installed/$1"
        cp "$testbed/files/$1.xml" "$installed/$1/pom.xml"
    fi
}

# serve NAME COMMAND...
serve() {
    "${@:2}" >"$run/$1.log" 2>&1 </dev/null &
    servers+=($!)
    disown
}

# await NAME TEXT: until that server's log has the text.
await() {
    for _ in $(seq 720); do
        if grep -qs "$2" "$run/$1.log"; then return; fi
        kill -0 "${servers[@]}" || break
        sleep 0.25
    done
    echo "$1 did not start" >&2
    exit 1
}
