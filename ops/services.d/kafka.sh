# shellcheck shell=bash disable=SC2154 # `state` and `jars` are set by ops/services and java.sh
# One Kafka broker that is its own controller, and two that can join it. They allow all that no ACL speaks of.

start_kafka() {
  require_free_ports kafka kafka-controller
  launch_broker kafka 1
}

start_kafka_2() {
  join_kafka kafka-2 2
}

start_kafka_3() {
  join_kafka kafka-3 3
}

# join_kafka SERVICE ID
join_kafka() {
  running kafka || fail "$1 joins kafka: start that first"
  require_free_ports "$1"
  launch_broker "$1" "$2"
}

# launch_broker SERVICE ID
launch_broker() {
  local folder=$state/$1 broker controller roles=broker listeners cluster
  fetch_jars kafka org.apache.kafka:kafka_2.13:4.4.0 org.apache.logging.log4j:log4j-slf4j-impl:2.25.5
  broker=127.0.0.1:$(port_of "$1")
  controller=127.0.0.1:$(port_of kafka-controller)
  listeners=PLAINTEXT://$broker
  if [[ $1 == kafka ]]; then
    roles+=,controller listeners+=,CONTROLLER://$controller
  fi
  cat >"$folder/server.properties" <<TEXT
node.id=$2
process.roles=$roles
log.dirs=$folder/data
listeners=$listeners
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
    cluster=$(sed -n 's/^cluster.id=//p' "$state/kafka/data/meta.properties" 2>/dev/null) ||
      cluster=$(run_java -cp "$jars/*" kafka.tools.StorageTool random-uuid)
    (run_java -cp "$jars/*" kafka.tools.StorageTool format --config "$folder/server.properties" \
      --cluster-id "$cluster") >"$folder/log" 2>&1 ||
      fail "Kafka could not format its folder: see $folder/log"
  fi
  launch "$1" 'Kafka Server started' java_server -Xmx768m -Dlog4j2.level=INFO -cp "$jars/*" kafka.Kafka server.properties
}
