# shellcheck shell=bash disable=SC2154 # `state` and `jars` are set by ops/services and java.sh
# One ZooKeeper server, apart from HBase's own so that either can be restarted alone.

start_zookeeper() {
  require_free_ports zookeeper
  fetch_jars zookeeper org.apache.zookeeper:zookeeper:3.9.6 io.dropwizard.metrics:metrics-core:4.2.39 \
    org.xerial.snappy:snappy-java:1.1.10.12 org.slf4j:slf4j-simple:2.0.13
  cat >"$state/zookeeper/zoo.cfg" <<TEXT
admin.enableServer=false
clientPort=$(port_of zookeeper)
clientPortAddress=127.0.0.1
dataDir=$state/zookeeper/data
tickTime=1000
TEXT
  launch zookeeper 'Using checkIntervalMs' java_server -Xmx256m -cp "$jars/*" org.apache.zookeeper.server.ZooKeeperServerMain ./zoo.cfg
}
