// Drafts of workloads that start no pod, for tests of the API alone.
export const labels = { app: "idle" };

export const template = (spec = {}) => ({
  metadata: { labels },
  spec: { containers: [{ name: "main", image: "localhost/idle:1" }], ...spec },
});

/** The spec of a Deployment, a ReplicaSet or a StatefulSet. */
export const scaledToZero = { replicas: 0, selector: { matchLabels: labels }, template: template() };

export const daemonSetSpec = { selector: { matchLabels: labels }, template: template({ nodeSelector: { none: "x" } }) };

export const suspendedJobSpec = { suspend: true, template: template({ restartPolicy: "Never" }) };

export const cronJobSpec = { schedule: "0 0 1 1 *", suspend: true, jobTemplate: { spec: suspendedJobSpec } };

/** The spec of a pod that no scheduler takes. */
export const unscheduled = template({ schedulerName: "nobody", automountServiceAccountToken: false }).spec;

export const claimSpec = {
  accessModes: ["ReadWriteOnce"],
  storageClassName: "unprovided",
  resources: { requests: { storage: "1Gi" } },
};

export const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name: "absent" };
