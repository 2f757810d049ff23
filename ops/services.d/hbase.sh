# shellcheck shell=bash disable=SC2154 # `state` and `jars` are set by ops/services and java.sh
# A standalone HBase, and two Thrift gateways. It survives a killed process, but not a power loss.

start_hbase_master() {
  require_free_ports hbase-master hbase-region hbase-zookeeper
  launch_hbase hbase-master 'Master has completed initialization' 2g org.apache.hadoop.hbase.master.HMaster start
}

start_hbase_gateway() {
  launch_gateway hbase-gateway
}

start_hbase_framed() {
  launch_gateway hbase-framed -hsha -f -c
}

# launch_gateway SERVICE OPTION...
launch_gateway() {
  require_free_ports "$1"
  launch_hbase "$1" '' 512m org.apache.hadoop.hbase.thrift.ThriftServer -b 127.0.0.1 -p "$(port_of "$1")" "${@:2}"
}

# launch_hbase SERVICE READY_TEXT HEAP CLASS ARGUMENT...
launch_hbase() {
  local settings=$state/$1/settings package
  local options=(--add-modules jdk.unsupported -Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true)
  for package in java.io java.lang java.lang.reflect java.nio java.util java.util.concurrent jdk.internal.ref sun.nio.ch; do
    options+=("--add-opens=java.base/$package=ALL-UNNAMED")
  done
  for package in java.base/{jdk.internal.misc,sun.net.dns,sun.net.util} java.security.jgss/sun.security.krb5; do
    options+=("--add-exports=$package=ALL-UNNAMED")
  done
  fetch_jars hbase org.apache.hbase:hbase-{server,thrift}:2.6.1
  mkdir -p "$settings"
  hbase_site >"$settings/hbase-site.xml"
  cat >"$settings/log4j.properties" <<'TEXT'
log4j.rootLogger=WARN,console
log4j.logger.org.apache.hadoop.hbase.master.HMaster=INFO
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d %p %c{1}: %m%n
TEXT
  launch "$1" "$2" java_server "-Xmx$3" "${options[@]}" -cp "settings:$jars/*" "${@:4}"
}

hbase_site() {
  local name value folder=$state/hbase-master
  echo '<configuration>'
  # A blocking gateway gives each connection a thread, and only queues those past minWorkerThreads.
  while read -r name value; do
    echo "<property><name>$name</name><value><![CDATA[$value]]></value></property>"
  done <<TEXT
hbase.cluster.distributed false
hbase.unsafe.stream.capability.enforce false
hbase.tmp.dir $folder/tmp
hbase.rootdir file://$folder/data
hbase.wal.provider filesystem
hbase.zookeeper.quorum 127.0.0.1
hbase.zookeeper.property.clientPortAddress 127.0.0.1
hbase.zookeeper.property.clientPort $(port_of hbase-zookeeper)
zookeeper.session.timeout.localHBaseCluster 60000
hbase.master.hostname localhost
hbase.master.ipc.address 127.0.0.1
hbase.master.port $(port_of hbase-master)
hbase.master.info.port -1
hbase.unsafe.regionserver.hostname localhost
hbase.regionserver.ipc.address 127.0.0.1
hbase.regionserver.port $(port_of hbase-region)
hbase.regionserver.info.port -1
hbase.thrift.info.port -1
hbase.thrift.minWorkerThreads 200
TEXT
  echo '</configuration>'
}
