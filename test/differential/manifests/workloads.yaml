apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: { name: plain, labels: { app: web } }
    spec: &plain
      containers: [{ name: main, image: "localhost/web:1", resources: { requests: { cpu: 100m, memory: 64Mi } } }]
    status:
      phase: Running
      podIPs: [{ ip: 192.0.2.1 }]
      conditions: [{ type: Ready, status: "True" }]
      containerStatuses: [{ name: main, ready: true, restartCount: 0, image: a, imageID: a, state: { running: {} } }]
  - apiVersion: v1
    kind: Pod
    metadata: { name: containers }
    spec:
      initContainers: [{ name: first, image: localhost/web, restartPolicy: Always }]
      containers:
        - name: main
          image: localhost/web:1
          ports: [{ name: http, containerPort: 80 }]
          env: [{ name: A, value: a }, { name: B, valueFrom: { fieldRef: { fieldPath: metadata.name } } }]
          envFrom: [{ configMapRef: { name: a } }]
          resources: { limits: { cpu: 1, memory: 1Gi } }
          livenessProbe: { httpGet: { port: http } }
          lifecycle: { preStop: { sleep: { seconds: 1 } } }
          securityContext: { runAsUser: 1000, capabilities: { drop: [ALL] }, seccompProfile: { type: RuntimeDefault } }
          volumeMounts: [{ name: data, mountPath: /data }]
      volumes:
        - { name: data, emptyDir: {} }
        - { name: settings, configMap: { name: a, items: [{ key: a, path: a }] } }
        - { name: all, projected: { sources: [{ serviceAccountToken: { path: token } }, { secret: { name: a } }] } }
  - apiVersion: v1
    kind: Pod
    metadata: { name: placed }
    spec:
      <<: *plain
      schedulingGates: [{ name: example.com/a }]
      securityContext: { fsGroup: 1, sysctls: [{ name: kernel.shm_rmid_forced, value: "1" }] }
      dnsConfig: { searches: [example.com] }
      tolerations: [{ key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 5 }]
      topologySpreadConstraints: [{ maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule }]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: &nodes
            nodeSelectorTerms: [{ matchExpressions: [{ key: zone, operator: In, values: [a] }] }]
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {
                weight: 1,
                podAffinityTerm: { topologyKey: zone, labelSelector: &selector { matchLabels: { app: web } } },
              }
  - apiVersion: v1
    kind: PodTemplate
    metadata: { name: web }
    template: &template { metadata: { labels: { app: web } }, spec: *plain }
  - {
      apiVersion: v1,
      kind: ReplicationController,
      metadata: { name: web },
      spec: { template: *template },
      status: &counts { replicas: 2, readyReplicas: 1, availableReplicas: 1 },
    }
  - {
      apiVersion: apps/v1,
      kind: ReplicaSet,
      metadata: { name: web },
      spec: &replicated { replicas: 2, selector: *selector, template: *template },
      status: *counts,
    }
  - apiVersion: apps/v1
    kind: Deployment
    metadata: { name: web }
    spec: { <<: *replicated, strategy: { rollingUpdate: { maxSurge: 1 } } }
    status: *counts
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: { name: web }
    spec:
      <<: *replicated
      serviceName: web
      volumeClaimTemplates:
        - metadata: { name: data }
          spec: &claim { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
    status: *counts
  - {
      apiVersion: apps/v1,
      kind: DaemonSet,
      metadata: { name: web },
      spec: { selector: *selector, template: *template },
    }
  - { apiVersion: apps/v1, kind: ControllerRevision, metadata: { name: web }, revision: 1, data: { a: 1 } }
  - apiVersion: batch/v1
    kind: Job
    metadata: { name: once }
    spec: &job { template: { spec: { <<: *plain, restartPolicy: Never } } }
    status: { active: 1, ready: 1, startTime: "2001-01-01T00:00:00Z", uncountedTerminatedPods: { failed: [a] } }
  - apiVersion: batch/v1
    kind: Job
    metadata: { name: indexed }
    spec:
      <<: *job
      template: { <<: *template, spec: { <<: *plain, restartPolicy: Never } }
      completionMode: Indexed
      completions: 4
      backoffLimitPerIndex: 1
      podFailurePolicy: { rules: [{ action: FailIndex, onExitCodes: { operator: In, values: [1, 2] } }] }
      successPolicy: { rules: [{ succeededIndexes: "0-1", succeededCount: 1 }] }
    status:
      succeeded: 2
      completedIndexes: "0,1"
      startTime: "2001-01-01T00:00:00Z"
      completionTime: "2001-01-02T00:00:00Z"
      conditions: [{ type: SuccessCriteriaMet, status: "True" }, { type: Complete, status: "True" }]
  - {
      apiVersion: batch/v1,
      kind: CronJob,
      metadata: { name: nightly },
      spec: { schedule: "0 3 * * *", jobTemplate: { spec: *job } },
    }
  - apiVersion: autoscaling/v1
    kind: HorizontalPodAutoscaler
    metadata: { name: web }
    spec:
      {
        scaleTargetRef: &target { apiVersion: apps/v1, kind: Deployment, name: web },
        maxReplicas: 3,
        targetCPUUtilizationPercentage: 50,
      }
  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: { name: web }
    spec:
      scaleTargetRef: *target
      maxReplicas: 3
      metrics:
        - { type: Resource, resource: { name: cpu, target: { type: Utilization, averageUtilization: 50 } } }
        - { type: External, external: { metric: { name: queue }, target: { type: Value, value: 5 } } }
      behavior: { scaleUp: { policies: [{ type: Pods, value: 1, periodSeconds: 60 }] } }
  - {
      apiVersion: policy/v1,
      kind: PodDisruptionBudget,
      metadata: { name: web },
      spec: { minAvailable: 1, selector: *selector },
    }
  - {
      apiVersion: v1,
      kind: PersistentVolumeClaim,
      metadata: { name: data },
      spec: *claim,
      status: { phase: Bound, capacity: { storage: 1Gi } },
    }
  - apiVersion: v1
    kind: PersistentVolume
    metadata: { name: data }
    spec:
      {
        accessModes: [ReadWriteOnce],
        capacity: { storage: 1Gi },
        local: { path: /data },
        nodeAffinity: { required: *nodes },
      }
  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: { name: refused }
    spec: { scaleTargetRef: *target, maxReplicas: 3, behavior: { scaleUp: { policies: [] } } }
