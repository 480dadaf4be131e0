<?xml version="1.0" encoding="UTF-8"?>
<!-- Only a list of jars. HttpFS is left out, since in Hadoop 2 it needs a Tomcat. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>logchute</groupId>
  <artifactId>hadoop2-under-test</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <hadoop.version>2.10.2</hadoop.version>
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
  </dependencies>
</project>
