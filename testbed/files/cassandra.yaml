# A small node. testbed/cassandra.sh adds its addresses and folders.
cluster_name: atalho
num_tokens: 4
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: GossipingPropertyFileSnitch
auto_bootstrap: false
auto_snapshot: false
# Two round trips for a lightweight transaction, where v1 takes four.
paxos_variant: v2
