# promtool test rules monitoring/rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: an alert about a state fires while the state lasts
    interval: 1m
    input_series:
      - { series: 'underway_hostname_label_collisions{instance="a"}', values: 0 1 0 0 0 0 }
      - { series: 'underway_nodes_silent_together{instance="a"}', values: 0 0 40 0 0 0 }
      - { series: 'underway_nodes_under_disk_pressure{instance="a"}', values: 0 0 0 2 0 0 }
      - { series: 'underway_overdue_waits{instance="a",kind="Pod"}', values: 0 0 0 0 3 0 }
      - { series: 'underway_overdue_waits{instance="a",kind="Namespace"}', values: 0 0 0 0 1 0 }
    promql_expr_test:
      - { expr: &firing count by (alertname) (ALERTS), eval_time: 0m, exp_samples: [] }
      - { expr: *firing, eval_time: 1m, exp_samples: [{ labels: '{alertname="HostnameLabelCollision"}', value: 1 }] }
      - { expr: *firing, eval_time: 2m, exp_samples: [{ labels: '{alertname="NodesSilentTogether"}', value: 1 }] }
      - { expr: *firing, eval_time: 3m, exp_samples: [{ labels: '{alertname="NodeDiskFilling"}', value: 1 }] }
      - { expr: *firing, eval_time: 4m, exp_samples: [{ labels: '{alertname="WaitOverdue"}', value: 1 }] }
      - { expr: *firing, eval_time: 5m, exp_samples: [] }
    alert_rule_test:
      - eval_time: 2m
        alertname: NodesSilentTogether
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Nodes fell silent together.
              description: >-
                40 nodes fell silent together, so the likely cause is one that they share: their network, or their way
                to the server. Evictions and fencing are held.

  - name: a certificate is reported from 30 days ahead until it is renewed, and after it has expired
    interval: 1m
    input_series:
      - { series: 'underway_certificate_ttl_seconds{certificate="server"}', values: 2592060 2592000 -60 31536000 }
      - { series: 'underway_certificate_ttl_seconds{certificate="admin"}', values: 31536000-60x3 }
    promql_expr_test:
      - { expr: *firing, eval_time: 0m, exp_samples: [] }
      - {
          expr: *firing,
          eval_time: 1m,
          exp_samples: &expiring [{ labels: '{alertname="CertificateExpiring"}', value: 1 }],
        }
      - { expr: *firing, eval_time: 2m, exp_samples: *expiring }
      - { expr: *firing, eval_time: 3m, exp_samples: [] }

  - name: a forced unmount shows for an hour, and the server's restart neither ends nor renews it
    interval: 1m
    input_series:
      - { series: underway_forced_unmounts_total, values: 0+0x4 1+0x9 0+0x70 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m, exp_samples: [] }
      - { expr: *firing, eval_time: 5m, exp_samples: &forced [{ labels: '{alertname="UnmountForced"}', value: 1 }] }
      - { expr: *firing, eval_time: 60m, exp_samples: *forced }
      - { expr: *firing, eval_time: 66m, exp_samples: [] }

  - name: neither 49 deletions at once, nor a steady 9 a minute, nor a restart is a burst
    interval: 1m
    input_series:
      - { series: underway_running_pod_deletions_total, values: 0+0x4 49+0x9 58+9x19 0+0x9 }
    promql_expr_test:
      - { expr: "count_over_time(ALERTS[45m])", eval_time: 44m, exp_samples: [] }

  - name: a burst shows for an hour, though another server comes to lead
    interval: 1m
    input_series:
      - { series: 'underway_running_pod_deletions_total{instance="a"}', values: 700+0x9 750 stale }
      - { series: 'underway_running_pod_deletions_total{instance="b"}', values: _x11 0+0x70 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m, exp_samples: [] }
      - { expr: *firing, eval_time: 10m, exp_samples: &burst [{ labels: '{alertname="DeletionBurst"}', value: 1 }] }
      - { expr: *firing, eval_time: 65m, exp_samples: *burst }
      - { expr: *firing, eval_time: 76m, exp_samples: [] }
