<?xml version="1.0" encoding="UTF-8"?>
<!-- Sends all of Apache RocketMQ's logs to stderr. -->
<configuration>
  <appender name="stderr" class="ch.qos.logback.core.ConsoleAppender">
    <target>System.err</target>
    <encoder>
      <pattern>%d{HH:mm:ss.SSS} %p %logger - %m%n</pattern>
    </encoder>
  </appender>
  <root level="${APACHE_LOG_LEVEL:-WARN}">
    <appender-ref ref="stderr"/>
  </root>
</configuration>
