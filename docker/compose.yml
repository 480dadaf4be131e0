# Fluent Bit, two collectors and a small Hadoop: docker compose -f docker/compose.yml up --build
# The status pages are on localhost:24220 and :24221, and the NameNode's on localhost:9870.
name: logchute

x-collector: &collector
  build: { context: .., dockerfile: docker/Dockerfile }
  environment:
    HDFS_NAMENODE: namenode:9870
    HDFS_USER: hadoop
    FLUSH_INTERVAL: 10s
  read_only: true
  # For the Kerberos tickets of a Kafka client.
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 30s

x-hadoop: &hadoop
  image: apache/hadoop:3.4.1
  environment:
    CORE-SITE.XML_fs.defaultFS: hdfs://namenode:8020
    CORE-SITE.XML_hadoop.tmp.dir: /tmp/hadoop
    HDFS-SITE.XML_dfs.replication: "1"
    ENSURE_NAMENODE_DIR: /tmp/hadoop/dfs/name

services:
  fluent-bit:
    image: fluent/fluent-bit:5.1.1
    command: [--config, /etc/fluent-bit/fluent-bit.conf]
    volumes:
      - ./fluent-bit:/etc/fluent-bit:ro
    depends_on:
      collector-1: { condition: service_healthy }
      collector-2: { condition: service_healthy }

  # The host name is in each path, so it must belong to the volume, not to the container.
  collector-1:
    <<: *collector
    hostname: collector-1
    ports: ["127.0.0.1:24220:24220"]
    volumes: ["buffer-1:/var/lib/logchute"]

  collector-2:
    <<: *collector
    hostname: collector-2
    ports: ["127.0.0.1:24221:24220"]
    volumes: ["buffer-2:/var/lib/logchute"]

  namenode:
    <<: *hadoop
    hostname: namenode
    command: [hdfs, namenode]
    ports: ["127.0.0.1:9870:9870"]

  # The NameNode redirects each write to this name, which the collectors must be able to resolve.
  datanode:
    <<: *hadoop
    hostname: datanode
    command: [hdfs, datanode]
    depends_on: [namenode]

volumes:
  buffer-1:
  buffer-2:
