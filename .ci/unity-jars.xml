<!-- Open-source Unity Catalog, for .ci/unity. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>lely</groupId>
  <artifactId>unity-jars</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>io.unitycatalog</groupId>
      <artifactId>unitycatalog-server</artifactId>
      <version>0.6.0</version>
    </dependency>
  </dependencies>
</project>
