# shellcheck shell=bash
# Finds Java, and fetches a server's jars from Maven into the user's cache.

# Sets `java` and `java_home`. It must be 17: Kafka needs at least that, and this HBase fails on 25.
find_java() {
  local candidate settings
  for candidate in "${JAVA_HOME:+$JAVA_HOME/bin/java}" "$(command -v java)" /usr/lib/jvm/*17*/bin/java \
    /Library/Java/JavaVirtualMachines/*17*/Contents/Home/bin/java; do
    settings=$("$candidate" -XshowSettings:properties -version 2>&1) || continue
    if grep -q 'java.specification.version = 17$' <<<"$settings"; then
      java_home=$(sed -n 's/^ *java.home = //p' <<<"$settings")
      java=$java_home/bin/java
      return
    fi
  done
  fail "Java 17 is missing: install it (on Debian, openjdk-17-jre-headless), or set JAVA_HOME to it"
}

# fetch_jars NAME GROUP:ARTIFACT:VERSION...
# Sets `jars` to a folder with those artifacts and all that they need.
fetch_jars() {
  local name=$1 work
  shift
  jars=${XDG_CACHE_HOME:-$HOME/.cache}/cougar/$name-$(cksum <<<"$*" | cut -d' ' -f1)/jars
  [[ ! -d $jars ]] || return 0
  command -v mvn >/dev/null || fail "Maven is missing, and is needed once to fetch $name: install it (on Debian, maven)"
  echo "Fetching $name into $jars" >&2
  mkdir -p "${jars%/*}"
  work=$(mktemp -d "${jars%/*}/fetch.XXXXXX")
  pom "$@" >"$work/pom.xml"
  if ! JAVA_HOME=$java_home mvn --batch-mode --file "$work/pom.xml" dependency:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$work/jars" >"$work/log" 2>&1; then
    tail -n 20 "$work/log" >&2
    rm -rf "$work"
    fail "Maven could not fetch $name"
  fi
  # The folder appears whole or not at all. Another instance may have got there first.
  mv "$work/jars" "${jars%/*}" 2>/dev/null || [[ -d $jars ]]
  rm -rf "$work"
}

pom() {
  local coordinates group artifact version
  echo '<project><modelVersion>4.0.0</modelVersion>'
  echo '<groupId>cougar</groupId><artifactId>services</artifactId><version>1</version><dependencies>'
  for coordinates; do
    IFS=: read -r group artifact version <<<"$coordinates"
    echo "<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId><version>$version</version></dependency>"
  done
  echo '</dependencies></project>'
}

# The quick compiler and the serial collector start fastest, and use no CPU when idle.
run_java() {
  local extra
  read -ra extra <<<"${COUGAR_SERVICES_JAVA_OPTIONS:-}"
  exec nohup "$java" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xms64m \
    -Djava.net.preferIPv4Stack=true ${extra[@]+"${extra[@]}"} "$@"
}

# A runner for `launch`.
java_server() {
  run_java "-D$1" "${@:2}"
}
