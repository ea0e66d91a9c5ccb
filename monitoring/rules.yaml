# Underway's built-in alerts, for Prometheus. They read the server's /metrics. With several servers only the leader has
# these series, so each rule sums or compares over all instances.
groups:
  - name: underway
    rules:
      - alert: HostnameLabelCollision
        expr: max(underway_hostname_label_collisions) > 0
        labels:
          severity: critical
        annotations:
          summary: Nodes share a kubernetes.io/hostname label.
          description: >-
            Anti-affinity and spreading count nodes with one label as one place. Give each its own:
            "oc get alerts" names them.

      - alert: NodesSilentTogether
        expr: max(underway_nodes_silent_together) > 0
        labels:
          severity: critical
        annotations:
          summary: Nodes fell silent together.
          description: >-
            {{ $value }} nodes fell silent together, so the likely cause is one that they share: their network, or
            their way to the server. Evictions and fencing are held.

      - alert: NodeDiskFilling
        expr: max(underway_nodes_under_disk_pressure) > 0
        labels:
          severity: warning
        annotations:
          summary: A node is short of disk.
          description: Nodes under disk pressure take no new pods, and evict some. "oc get alerts" names them.

      - alert: WaitOverdue
        expr: sum(max by (kind) (underway_overdue_waits)) > 0
        labels:
          severity: warning
        annotations:
          summary: An object has waited past its deadline.
          description: >-
            Objects have waited for 10 minutes, or still wait 2 minutes after their deletion was due.
            "underway why" gives the causes.

      - alert: CertificateExpiring
        expr: min(underway_certificate_ttl_seconds) <= 30 * 86400
        labels:
          severity: warning
        annotations:
          summary: A certificate has under 30 days left.
          description: '"oc get alerts" names the certificate, and says how to renew it.'

      - alert: UnmountForced
        expr: sum(increase(underway_forced_unmounts_total[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: A node gave up waiting for an unmount.
          description: Within the last hour a volume did not answer, and its pod was let go. "oc get alerts" names the pod.

      # increase() would extrapolate, and so fire at fewer than 50.
      - alert: DeletionBurst
        expr: >-
          max_over_time(
            sum(underway_running_pod_deletions_total - min_over_time(underway_running_pod_deletions_total[5m]))[1h:15s]
          ) >= 50
        labels:
          severity: warning
        annotations:
          summary: Many running pods were deleted at once.
          description: >-
            {{ $value }} running pods were deleted within 5 minutes. To see by whom and why:
            kubectl get deletionrecords -A --field-selector object.kind=Pod
