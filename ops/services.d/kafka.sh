# shellcheck shell=bash disable=SC2154 # `state` and `jars` are set by ops/services and java.sh
# One Kafka broker that is its own controller. It allows all that no ACL speaks of.

start_kafka() {
  local folder=$state/kafka broker controller
  require_free_ports kafka kafka-controller
  fetch_jars kafka org.apache.kafka:kafka_2.13:4.4.0 org.apache.logging.log4j:log4j-slf4j-impl:2.25.5
  broker=127.0.0.1:$(port_of kafka)
  controller=127.0.0.1:$(port_of kafka-controller)
  cat >"$folder/server.properties" <<TEXT
node.id=1
process.roles=broker,controller
log.dirs=$folder/data
listeners=PLAINTEXT://$broker,CONTROLLER://$controller
advertised.listeners=PLAINTEXT://$broker
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters=1@$controller
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=8388608
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
share.coordinator.state.topic.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.replication.factor=1
TEXT
  if [[ ! -f $folder/data/meta.properties ]]; then
    (run_java -cp "$jars/*" kafka.tools.StorageTool format --config "$folder/server.properties" \
      --cluster-id "$(run_java -cp "$jars/*" kafka.tools.StorageTool random-uuid)") >"$folder/log" 2>&1 ||
      fail "Kafka could not format its folder: see $folder/log"
  fi
  launch kafka 'Kafka Server started' -Xmx768m -Dlog4j2.level=INFO -cp "$jars/*" kafka.Kafka server.properties
}
