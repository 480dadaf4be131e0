# shellcheck shell=bash
# Sourced by the commands in this folder: fills the cache and keeps track of what they start.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${LOGCHUTE_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/logchute-tests}
mkdir -p "$cache"

# cached NAME INPUT...: prints a folder that make_NAME has filled, once for these input files.
cached() {
  local folder
  folder=$cache/$1-$(cd "$here" && cat "${@:2}" | sha256sum | cut -c1-12)
  (
    set -e
    flock 9
    if [ ! -e "$folder/.complete" ]; then
      echo "Setting up $1 in $folder" >&2
      rm -rf "$folder"
      mkdir "$folder"
      cd "$folder"
      "make_$1" >&2
      touch .complete
    fi
  ) 9>"$folder.lock"
  [ -e "$folder/.complete" ] && echo "$folder"
}

# make_classpath POM [OPTION...]
make_classpath() {
  MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS:-}" mvn --batch-mode --quiet --file "$here/$1" \
    org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath \
    -Dmdep.outputFile="$PWD/classpath" "${@:2}"
}

make_knox() {
  make_classpath knox/pom.xml
}

make_kafka() {
  make_classpath kafka/pom.xml
}

make_hive3() {
  make_classpath hive3/pom.xml
  javac -proc:none -cp "$(cat "$LOGCHUTE_TEST_HADOOP/classpath"):$(cat classpath)" -d . "$here/hive3/LoopbackMetastore.java"
}

make_hive4() {
  make_classpath hive4/pom.xml
  javac -proc:none -cp "$(cat "$LOGCHUTE_TEST_HADOOP/classpath"):$(cat classpath)" -d . "$here/hive4/DescribeTable.java"
}

# Spark's own client needs a call that 4.0.1 has dropped.
make_hive400() {
  make_classpath hive4/pom.xml -Dhive.version=4.0.0
}

# make_hadoop [POM]
make_hadoop() {
  make_classpath "${1:-pom.xml}"
  mkdir classes
  javac --release 8 -proc:none -cp "$(cat classpath)" -d classes "$here"/java/*.java
  cp "$here/java/log4j.properties" classes/
  # The daemons insist on the folders of their web pages, which the jars leave out.
  mkdir -p classes/webapps/{hdfs,datanode,journal,router,static}
}

# make_venv REQUIREMENTS...
make_venv() {
  python3 -m venv .
  bin/pip install --quiet --disable-pip-version-check "${@/#/--requirement=}"
}

make_python() {
  make_venv "$here/requirements.txt"
}

# Spark has no SerDe for JSON of its own. This is the one of the Hive that it is built with.
make_hcatalog() {
  mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy \
    -Dartifact=org.apache.hive.hcatalog:hive-hcatalog-core:2.3.10 -DoutputDirectory="$PWD"
}

make_readers() {
  make_venv "$here/requirements.txt" "$here/readers.txt"
}

make_go() {
  (cd "$here/loggers/go" && go build -buildvcs=false -o "$OLDPWD/logger" .)
}

make_node() {
  cp "$here"/loggers/node/* .
  npm ci --silent --no-audit --no-fund
}

# need_hadoop [NAME POM]
# shellcheck disable=SC2120 # Only run-hadoop2 passes them.
need_hadoop() {
  LOGCHUTE_TEST_HADOOP=$(cached "${1:-hadoop}" "${2:-pom.xml}" java/{HadoopClient.java,ShortLeaseNameNode.java,log4j.properties})
  python=$(cached python requirements.txt)/bin/python
  export LOGCHUTE_TEST_HADOOP PYTHONPATH=$here PYTHONPYCACHEPREFIX=$cache/pycache
}

need_peers() {
  LOGCHUTE_TEST_KNOX=$(cached knox knox/pom.xml)
  LOGCHUTE_TEST_GO=$(cached go loggers/go/{go.mod,main.go})
  LOGCHUTE_TEST_NODE=$(cached node loggers/node/{package-lock.json,logger.js})
  export LOGCHUTE_TEST_KNOX LOGCHUTE_TEST_GO LOGCHUTE_TEST_NODE
}

need_kafka() {
  LOGCHUTE_TEST_KAFKA=$(cached kafka kafka/pom.xml)
  export LOGCHUTE_TEST_KAFKA
}

# It comes after need_hadoop.
need_metastore() {
  LOGCHUTE_TEST_HIVE4=$(cached hive4 hive4/{pom.xml,DescribeTable.java})
  export LOGCHUTE_TEST_HIVE4
}

# Hive 3's jars, a Hive 4 that Spark can talk to, and a Python that has Spark, pyarrow and DuckDB.
# It comes after need_hadoop, whose Python it replaces.
need_readers() {
  LOGCHUTE_TEST_HIVE3=$(cached hive3 hive3/{pom.xml,LoopbackMetastore.java})
  LOGCHUTE_TEST_HIVE400=$(cached hive400 hive4/pom.xml)
  python=$(cached readers requirements.txt readers.txt)/bin/python
  LOGCHUTE_TEST_HCATALOG=$(cached hcatalog /dev/null)
  export LOGCHUTE_TEST_HIVE3 LOGCHUTE_TEST_HIVE400 LOGCHUTE_TEST_HCATALOG
}

need_logchute() {
  if [ -z "${LOGCHUTE:-}" ]; then
    (cd "$here/../.." && cargo build --locked --features kafka --bin logchute)
    LOGCHUTE=${CARGO_TARGET_DIR:-$here/../../target}/debug/logchute
  fi
  LOGCHUTE=$(realpath "$LOGCHUTE")
  export LOGCHUTE
}

# Runs Python in a process group of its own, which is killed however this script ends.
run_python() {
  setsid "$python" "$@" &
  group=$!
  trap 'kill -KILL -- "-$group" 2>/dev/null || true' EXIT
  trap 'kill -TERM "$group"; wait "$group"; exit 130' INT TERM HUP
  wait "$group"
}
