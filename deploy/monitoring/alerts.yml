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
        expr: max by (workflow, host, array, code) (unmoor_blocked_seconds) > 900
        labels:
          severity: warning
        annotations:
          summary: A {{ $labels.workflow }} has been blocked by {{ $labels.code }} for over 15 minutes
          next: unmoor status

      - alert: UnmoorDetachSlow
        expr: max(unmoor_oldest_open_seconds{workflow="detachInstance"}) > 3600
        labels:
          severity: warning
        annotations:
          summary: A detach has been open for over an hour
          next: unmoor status

      - alert: UnmoorQueueStale
        expr: max(unmoor_oldest_open_seconds{workflow="deleteVmaxVolume"}) > 86400
        labels:
          severity: warning
        annotations:
          summary: A delete has been in the deallocation queue for over a day
          next: unmoor queue

      - alert: UnmoorSpaceOwed
        expr: max by (array) (unmoor_queue_owed_gigabytes) > 10240
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Queued deletes hold over 10 TB on array {{ $labels.array }}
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
