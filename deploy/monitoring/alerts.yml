# Prometheus alert rules. Every control worker reports the same workflow figures, so these take the maximum.
groups:
  - name: unmoor
    rules:
      - alert: UnmoorWorkerDown
        expr: up{job="unmoor"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The unmoor worker at {{ $labels.instance }} does not answer
          next: systemctl status 'unmoor-*'

      - alert: UnmoorWorkerUnhealthy
        expr: unmoor_healthy == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The {{ $labels.role }} worker on {{ $labels.host }} takes no work from Temporal
          next: unmoor doctor

      - alert: UnmoorBlocked
        expr: max by (workflow, host, array, code) (unmoor_blocked_seconds{code!="array-paused", workflow!="finishNovaOperation"}) > 900
        labels:
          severity: warning
        annotations:
          summary: A {{ $labels.workflow }} has been blocked by {{ $labels.code }} for over 15 minutes
          next: unmoor status

      - alert: UnmoorWritesLost
        expr: max(unmoor_needs_person{kind="writes-lost"}) > 0
        labels:
          severity: critical
        annotations:
          summary: A volume was cut off from its host with data still unwritten
          next: unmoor status --blocked

      - alert: UnmoorOperationOwed
        expr: max(unmoor_needs_person{kind="operation"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: One of Nova's operations failed, and unmoor will not repeat it by itself
          next: unmoor status --blocked

      - alert: UnmoorAbandoned
        expr: max(unmoor_needs_person{kind="abandoned"}) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Work was stopped and has left a device behind
          next: unmoor status --blocked

      - alert: UnmoorRefused
        expr: max(unmoor_needs_person{kind="refused"}) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: A detach, delete or rollback was refused
          next: unmoor status --blocked

      - alert: UnmoorDetachSlow
        expr: max(unmoor_oldest_open_seconds{workflow="detachInstance"}) > 3600
        labels:
          severity: warning
        annotations:
          summary: A detach has been open for over an hour
          next: unmoor status

      - alert: UnmoorQueueStale
        expr: max(unmoor_oldest_open_seconds{workflow="deleteVmaxVolume"}) > 86400 unless on () max(unmoor_queue_paused_seconds)
        labels:
          severity: warning
        annotations:
          summary: A delete has been in the deallocation queue for over a day
          next: unmoor queue

      - alert: UnmoorSpaceOwed
        expr: max by (array) (unmoor_queue_owed_gigabytes) > 10240 unless on (array) unmoor_queue_paused_seconds
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Queued deletes hold over 10 TB on array {{ $labels.array }}
          next: unmoor queue

      - alert: UnmoorPauseForgotten
        expr: max by (array) (unmoor_queue_paused_seconds{expires="false"}) > 86400
        labels:
          severity: info
        annotations:
          summary: Deletes on array {{ $labels.array }} have been paused for over a day, with no end set
          next: unmoor queue

      - alert: UnmoorLeftovers
        expr: sum by (host) (unmoor_leftovers{kind!~"unused|idle-session|auto-scan"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} has dead SAN devices, or tasks stuck on them"
          next: unmoor scan

      - alert: UnmoorUnisphereSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(unmoor_unisphere_request_seconds_bucket[15m]))) > 30
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A tenth of the requests to Unisphere take over 30 seconds
          next: unmoor queue pause

      - alert: UnmoorMetricsMissing
        expr: unmoor_collector_up == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot read its {{ $labels.collector }}, so their alerts cannot fire"
          next: unmoor doctor
