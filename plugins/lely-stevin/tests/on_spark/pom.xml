<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Only to fetch Delta Lake's jars. The versions go with pyspark's in tox.ini. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>stevin</groupId>
  <artifactId>tests-on-spark</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>io.delta</groupId>
      <artifactId>delta-spark_4.2_2.13</artifactId>
      <version>4.4.1</version>
    </dependency>
  </dependencies>
</project>
