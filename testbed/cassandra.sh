# shellcheck shell=bash disable=SC2154 # common.sh comes first
# Apache Cassandra, from Maven Central. It needs Java 17 and Maven.

# start_cassandra DATACENTER ADDRESS SEEDS [PREFIX...], with more of cassandra.yaml on standard
# input. The prefix is a command that runs Java somewhere else.
start_cassandra() {
    local home=$run/$1 options=() package
    mkdir -p "$home/triggers"
    printf 'dc=%s\nrack=one\n' "$1" >"$home/cassandra-rackdc.properties"
    cp "$testbed/files/logback.xml" "$home"
    cat "$testbed/files/cassandra.yaml" - >"$home/cassandra.yaml"
    # With batch, a write is on disk when it returns. Cassandra's own default is periodic.
    if [[ ${TESTBED_COMMITLOG:-batch} == periodic ]]; then
        echo 'commitlog_sync_period: 10000ms' >>"$home/cassandra.yaml"
    fi
    cat >>"$home/cassandra.yaml" <<END
commitlog_sync: ${TESTBED_COMMITLOG:-batch}
listen_address: $2
rpc_address: $2
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters: [{seeds: "$3"}]
END
    for package in java.base/{java.{io,lang,lang.reflect,math,net,nio,util,util.concurrent{,.atomic}},sun.nio.ch} \
        java.base/jdk.internal.{loader,math,misc,module,ref,reflect,util.jar} java.sql/java.sql \
        java.rmi/sun.rmi.{registry,server} java.management.rmi/com.sun.jmx.remote.internal.rmi \
        jdk.management/com.sun.management.internal; do
        options+=(--add-opens "$package=ALL-UNNAMED")
    done
    # On a small machine, the optimising compiler takes the cores for minutes, so it is off.
    serve "$1" "${@:4}" java "${options[@]}" -Xms2g -Xmx2g -XX:+UseParallelGC -XX:TieredStopAtLevel=1 \
        -javaagent:"$(echo "$installed"/cassandra/jamm-*.jar)" -Djava.net.preferIPv4Stack=true \
        -Dcassandra-foreground=yes -Dcassandra.storagedir="$home" -Dcassandra.logdir="$home" \
        -Dcassandra.skip_wait_for_gossip_to_settle=0 -Dcassandra.ring_delay_ms=1000 \
        -Dcassandra.superuser_setup_delay_ms=0 \
        -cp "$home:$installed/cassandra/*" org.apache.cassandra.service.CassandraDaemon
}
