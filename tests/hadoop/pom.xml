<?xml version="1.0" encoding="UTF-8"?>
<!-- Only a list of jars: `run` asks Maven for their class path and builds nothing with it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>logchute</groupId>
  <artifactId>hadoop-under-test</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <hadoop.version>3.4.1</hadoop.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-common</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-hdfs</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-hdfs-client</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-hdfs-httpfs</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-hdfs-rbf</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <!-- The Router does not start without it. -->
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-federation-balance</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <!-- Hadoop's Lz4Codec needs it and leaves it to the distribution to supply. -->
    <dependency>
      <groupId>org.lz4</groupId>
      <artifactId>lz4-java</artifactId>
      <version>1.7.1</version>
    </dependency>
  </dependencies>
</project>
