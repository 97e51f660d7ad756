# Sample alert rules for Prometheus. They expect the brokers to be scraped by a job named "ramjet".
# The thresholds are a start: set them by what your consumers and disks normally do.
groups:
  - name: ramjet-broker
    rules:
      - alert: RamjetDown
        expr: up{job="ramjet"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
      - alert: RamjetStoreFailed
        expr: ramjet_alive == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not sync its log. Check the disk, then restart it"
      - alert: RamjetNotReady
        expr: ramjet_ready == 0 and ramjet_alive == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready; /readyz names the cause"
      - alert: RamjetWritesFailing
        expr: increase(ramjet_failed_writes_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not store some messages; its log names the cause"
      - alert: RamjetConnectionsNearLimit
        expr: ramjet_connections / ramjet_connections_max > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon turn clients away; raise its limit on open files"
      - alert: RamjetSeriesOmitted
        expr: ramjet_omitted_series > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} leaves series out; see metricsMaxSeries"

  - name: ramjet-disk
    rules:
      - alert: RamjetDiskFilling
        expr: >
          ramjet_disk_used_ratio
            > ignoring (action) (ramjet_disk_watermark_ratio{action="force"} - 0.05)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is close to deleting messages early for lack of disk"
      - alert: RamjetDiskSlow
        expr: histogram_quantile(0.99, rate(ramjet_flush_latency_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs on {{ $labels.instance }} take over a second"
      - alert: RamjetLogDamaged
        expr: ramjet_log_damaged == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has met a damaged record; its log names the file"
      - alert: RamjetUnconsumedMessagesDeleted
        expr: increase(ramjet_unconsumed_deleted_messages_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has deleted messages that a group had not consumed"

  # A slave reports its copy of the offsets and dead letters, so these look only at masters.
  - name: ramjet-consumers
    rules:
      - alert: RamjetConsumersBehind
        expr: >
          rocketmq_consumer_lag_latency{is_system="false"} > 5 * 60 * 1000
            and on (instance) ramjet_master == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} is over five minutes behind in {{ $labels.topic }}"
      - alert: RamjetConsumersAbsent
        expr: >
          (rocketmq_consumer_lag_messages{is_system="false"} > 0 and on (instance) ramjet_master == 1)
            unless on (instance, consumer_group) rocketmq_consumer_connections
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} has messages in {{ $labels.topic }}, and no member"
      - alert: RamjetDeadLetters
        expr: ramjet_dead_letters_waiting > 0 and on (instance) ramjet_master == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} has {{ $value }} dead letters"
      - alert: RamjetDeliveriesLate
        expr: rocketmq_timer_dequeue_latency > 60 * 1000 and on (instance) ramjet_master == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Timed and delayed messages on {{ $labels.instance }} are over a minute late"

  - name: ramjet-replication
    rules:
      - alert: RamjetSlavesLacking
        expr: ramjet_slaves_lacking == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has fewer slaves in sync than its sends wait for"
      - alert: RamjetSlaveBehind
        expr: ramjet_replication_lag_bytes > 256 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.slave }} is {{ $value | humanize1024 }}B behind {{ $labels.instance }}"
      - alert: RamjetSendsUnconfirmed
        expr: increase(ramjet_unconfirmed_sends_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The disk or the slaves of {{ $labels.instance }} did not confirm some sends in time"
