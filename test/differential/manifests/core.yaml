apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata:
      name: settings
      annotations: { a: b }
      finalizers: [example.com/a]
      ownerReferences: [{ apiVersion: v1, kind: Pod, name: a, uid: a, controller: true }]
    data: { a: b }
    binaryData: { b: YQ== }
  - { apiVersion: v1, kind: Secret, metadata: { name: plain }, data: { a: YQ== }, stringData: { b: c } }
  - {
      apiVersion: v1,
      kind: Secret,
      metadata: { name: tls },
      type: kubernetes.io/tls,
      immutable: true,
      data: { tls.crt: YQ==, tls.key: YQ== },
    }
  - {
      apiVersion: v1,
      kind: ServiceAccount,
      metadata: { name: robot },
      secrets: [{ name: a }],
      imagePullSecrets: [{ name: a }],
    }
  - { apiVersion: v1, kind: Namespace, metadata: { name: team, labels: { pod-security.kubernetes.io/warn: baseline } } }
  - apiVersion: v1
    kind: Node
    metadata: { name: spare }
    spec: { podCIDR: 192.0.2.0/24, taints: [{ key: a, effect: NoSchedule }] }
    status: { capacity: { cpu: 2 }, addresses: [{ type: Hostname, address: spare }] }
  - { apiVersion: v1, kind: Binding, metadata: { name: absent }, target: { kind: Node, name: spare } }
  - apiVersion: v1
    kind: LimitRange
    metadata: { name: limits }
    spec:
      {
        limits:
          [
            { type: Container, min: { cpu: 100m }, max: { cpu: 2 } },
            { type: PersistentVolumeClaim, max: { storage: 1Gi } },
          ],
      }
  - apiVersion: v1
    kind: ResourceQuota
    metadata: { name: quota }
    spec:
      hard: { pods: 2, requests.cpu: 1 }
      scopeSelector: { matchExpressions: [{ scopeName: PriorityClass, operator: In, values: [a] }] }
  - {
      apiVersion: v1,
      kind: Event,
      metadata: { name: a },
      involvedObject: { kind: Pod, name: a, namespace: <namespace> },
      reason: Seen,
      type: Normal,
    }
  - apiVersion: events.k8s.io/v1
    kind: Event
    metadata: { name: a }
    eventTime: "2001-01-01T00:00:00.000000Z"
    reportingController: example.com/a
    reportingInstance: a
    regarding: { kind: Pod, name: a, namespace: <namespace> }
    action: Look
    reason: Seen
    type: Normal
  - {
      apiVersion: coordination.k8s.io/v1,
      kind: Lease,
      metadata: { name: lock },
      spec: { holderIdentity: a, leaseDurationSeconds: 5 },
    }
  - { apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: { name: high }, value: 10 }
  - {
      apiVersion: node.k8s.io/v1,
      kind: RuntimeClass,
      metadata: { name: other },
      handler: runc,
      overhead: { podFixed: { cpu: 1 } },
      scheduling: { tolerations: [{ key: a }] },
    }
  - { apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: { name: removed } }
  - { apiVersion: example.com/v1, kind: Unknown, metadata: { name: unknown } }
