rule_files: [../../../deploy/monitoring/alerts.yml]
tests:
  - name: every alert fires on its trouble, once however many control workers report it
    interval: 1m
    input_series:
      - { series: 'up{job="unmoor",instance="a"}', values: 0x90 }
      - { series: 'unmoor_healthy{role="host",host="c1"}', values: 0x90 }
      - { series: 'unmoor_blocked_seconds{instance="a",host="c1",code="in-use"}', values: 0+60x90 }
      - { series: 'unmoor_blocked_seconds{instance="b",host="c1",code="in-use"}', values: 0+60x90 }
      - { series: 'unmoor_oldest_open_seconds{workflow="detachInstance"}', values: 0+60x90 }
      - { series: 'unmoor_oldest_open_seconds{workflow="deleteVmaxVolume"}', values: 86000+60x90 }
      - { series: 'unmoor_queue_owed_gigabytes{array="1"}', values: 20000x90 }
      - { series: 'unmoor_leftovers{host="c1",kind="pathless-map"}', values: 1x90 }
      - { series: 'unmoor_unisphere_request_seconds_bucket{le="30"}', values: 0+1x90 }
      - { series: 'unmoor_unisphere_request_seconds_bucket{le="120"}', values: 0+5x90 }
      - { series: 'unmoor_unisphere_request_seconds_bucket{le="+Inf"}', values: 0+5x90 }
      - { series: 'unmoor_collector_up{collector="workflows"}', values: 0x90 }
      - { series: 'unmoor_needs_person{kind="writes-lost"}', values: 0x5 1x85 }
      - { series: 'unmoor_needs_person{kind="operation"}', values: 0x5 1x85 }
      - { series: 'unmoor_needs_person{kind="abandoned"}', values: 0x5 1x85 }
      - { series: 'unmoor_needs_person{kind="refused"}', values: 0x5 1x85 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - { labels: '{alertname="UnmoorWorkerDown"}', value: 1 }
          - { labels: '{alertname="UnmoorWorkerUnhealthy"}', value: 1 }
          - { labels: '{alertname="UnmoorBlocked"}', value: 1 }
          - { labels: '{alertname="UnmoorDetachSlow"}', value: 1 }
          - { labels: '{alertname="UnmoorQueueStale"}', value: 1 }
          - { labels: '{alertname="UnmoorSpaceOwed"}', value: 1 }
          - { labels: '{alertname="UnmoorLeftovers"}', value: 1 }
          - { labels: '{alertname="UnmoorUnisphereSlow"}', value: 1 }
          - { labels: '{alertname="UnmoorMetricsMissing"}', value: 1 }
          - { labels: '{alertname="UnmoorWritesLost"}', value: 1 }
          - { labels: '{alertname="UnmoorOperationOwed"}', value: 1 }
          - { labels: '{alertname="UnmoorAbandoned"}', value: 1 }
          - { labels: '{alertname="UnmoorRefused"}', value: 1 }

  - name: a pause pages nobody, and is pointed out only if it has no end
    interval: 1m
    input_series:
      - { series: 'unmoor_queue_paused_seconds{array="1",expires="false"}', values: 86000+60x90 }
      - { series: 'unmoor_queue_paused_seconds{array="2",expires="true"}', values: 86000+60x90 }
      - { series: 'unmoor_blocked_seconds{array="1",code="array-paused"}', values: 86000+60x90 }
      - { series: 'unmoor_oldest_open_seconds{workflow="deleteVmaxVolume"}', values: 86000+60x90 }
      - { series: 'unmoor_queue_owed_gigabytes{array="1"}', values: 20000x90 }
    promql_expr_test:
      - expr: count by (alertname, severity, array) (ALERTS)
        eval_time: 80m
        exp_samples:
          - { labels: '{alertname="UnmoorPauseForgotten",severity="info",array="1"}', value: 1 }

  - name: a healthy cloud raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="unmoor",instance="a"}', values: 1x90 }
      - { series: 'unmoor_healthy{role="host",host="c1"}', values: 1x90 }
      - { series: 'unmoor_oldest_open_seconds{workflow="deleteVmaxVolume"}', values: 0+60x90 }
      - { series: 'unmoor_queue_owed_gigabytes{array="1"}', values: 500x90 }
      - { series: 'unmoor_leftovers{host="c1",kind="pathless-map"}', values: 0x90 }
      - { series: 'unmoor_leftovers{host="c1",kind="idle-session"}', values: 2x90 }
      - { series: 'unmoor_collector_up{collector="workflows"}', values: 1x90 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 80m
        exp_samples: []
