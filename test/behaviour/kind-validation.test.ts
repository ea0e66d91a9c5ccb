// What each kind refuses, by the fields and reasons that the refusal names.
import { expect } from "vitest";
import { ControllerRevision, DaemonSet, Deployment, StatefulSet } from "../../src/model/generated/apps-v1.ts";
import { HorizontalPodAutoscaler } from "../../src/model/generated/autoscaling-v2.ts";
import { CronJob, Job } from "../../src/model/generated/batch-v1.ts";
import { Lease } from "../../src/model/generated/coordination-v1.ts";
import {
  ConfigMap,
  Endpoints,
  PersistentVolumeClaim,
  Pod,
  ReplicationController,
  Secret,
  Service,
} from "../../src/model/generated/core-v1.ts";
import { EndpointSlice } from "../../src/model/generated/discovery-v1.ts";
import { PodDisruptionBudget } from "../../src/model/generated/policy-v1.ts";
import { behaviour, refusal } from "../support/behaviour.ts";
import {
  claimSpec,
  cronJobSpec,
  daemonSetSpec,
  scaledToZero,
  scaleTargetRef,
  suspendedJobSpec,
  template,
  unscheduled,
} from "../support/drafts.ts";

async function expectCauses(request, expected) {
  const { code, message, details } = await refusal(request);
  const causes = details?.causes?.map(({ field, reason }) => `${field} ${reason?.replace("FieldValue", "")}`);
  expect({ code, causes: [...new Set(causes)].toSorted() }, message).toEqual({
    code: 422,
    causes: expected.toSorted(),
  });
}

const pod = (spec) => ({ spec: { ...unscheduled, ...spec } });
const container = (fields) => pod({ containers: [{ name: "c", image: "i", ...fields }] });
const volume = (source) => pod({ volumes: [{ name: "v", ...source }] });
const service = (spec) => ({ spec: { ports: [{ port: 80 }], ...spec } });
const addresses = (ip) => ({ subsets: [{ addresses: [{ ip }] }] });

/** For each kind, the checklist's rows, and drafts with what is wrong with them. */
const REFUSED = [
  [
    ConfigMap,
    [236],
    [
      [{ data: { "": "x" } }, "data[] Invalid"],
      [{ data: { "../a": "x" } }, "data[../a] Invalid"],
      [{ data: { a: "" }, binaryData: { a: "" } }, "data[a] Invalid"],
      [{ data: { a: "x".repeat(1024 * 1024 + 1) } }, "[] TooLong"],
    ],
  ],
  [
    Secret,
    [306],
    [
      [{ stringData: { "": "x" } }, "data[] Invalid"],
      [{ type: "kubernetes.io/tls", stringData: { "tls.crt": "" } }, "data[tls.key] Required"],
      [
        { type: "kubernetes.io/dockerconfigjson", stringData: { ".dockerconfigjson": "{" } },
        "data[.dockerconfigjson] Invalid",
      ],
    ],
  ],
  [
    Pod,
    [],
    [
      [pod({ containers: [] }), "spec.containers Required"],
      [container({ name: "C", image: "" }), "spec.containers[0].name Invalid", "spec.containers[0].image Required"],
      [
        container({ ports: [{ containerPort: 70_000, protocol: "tcp" }] }),
        "spec.containers[0].ports[0].containerPort Invalid",
        "spec.containers[0].ports[0].protocol NotSupported",
      ],
      [
        container({ resources: { requests: { cpu: "2" }, limits: { cpu: "1" } } }),
        "spec.containers[0].resources.requests Invalid",
      ],
      [
        container({ env: [{ name: "A=", valueFrom: {} }] }),
        "spec.containers[0].env[0].name Invalid",
        "spec.containers[0].env[0].valueFrom Invalid",
      ],
      [
        container({ livenessProbe: { successThreshold: 2 } }),
        "spec.containers[0].livenessProbe Required",
        "spec.containers[0].livenessProbe.successThreshold Invalid",
      ],
      [
        container({ volumeMounts: [{ name: "v", mountPath: "/v", subPath: "../up" }] }),
        "spec.containers[0].volumeMounts[0].name NotFound",
        "spec.containers[0].volumeMounts.subPath Invalid",
      ],
      [
        volume({ configMap: { name: "c", items: [{ key: "k", path: "..data/x" }] } }),
        "spec.volumes[0].configMap.items[0].path Invalid",
      ],
      [volume({ hostPath: { path: "/a/../b" } }), "spec.volumes[0].hostPath.path Invalid"],
      [volume({ emptyDir: {}, secret: { secretName: "s" } }), "spec.volumes[0].secret Forbidden"],
      [volume({ ephemeral: {} }), "spec.volumes[0].ephemeral.volumeClaimTemplate Required"],
      [
        pod({ securityContext: { sysctls: [{ name: "kernel/../x", value: "1" }] } }),
        "spec.securityContext.sysctls[0].name Invalid",
      ],
      [
        pod({ hostAliases: [{ ip: "1.2.3.4\n", hostnames: ["a b"] }] }),
        "spec.hostAliases[0].ip Invalid",
        "spec.hostAliases[0].hostnames[0] Invalid",
      ],
      [pod({ dnsPolicy: "None" }), "spec.dnsConfig Required"],
      [pod({ ephemeralContainers: [{ name: "e", image: "i" }] }), "spec.ephemeralContainers Forbidden"],
    ],
  ],
  [
    Service,
    [],
    [
      [{ spec: {} }, "spec.ports Required"],
      [service({ ports: [{ port: 80, nodePort: 30_001 }] }), "spec.ports[0].nodePort Forbidden"],
      [service({ type: "NodePort", ports: [{ port: 80, nodePort: 80 }] }), "spec.ports[0].nodePort Invalid"],
      [service({ clusterIP: "192.0.2.1" }), "spec.clusterIPs Invalid"],
      [service({ ipFamilyPolicy: "RequireDualStack" }), "spec.ipFamilyPolicy Invalid"],
      [service({ type: "ExternalName" }), "spec.externalName Required"],
      [service({ externalIPs: ["127.0.0.1"] }), "spec.externalIPs[0] Invalid"],
    ],
  ],
  [
    Endpoints,
    [],
    ["127.0.0.2", "169.254.1.1", "::ffff:127.0.0.1", "0.0.0.0", "name"].map((ip) => [
      addresses(ip),
      "subsets[0].addresses[0].ip Invalid",
    ]),
  ],
  [
    EndpointSlice,
    [],
    [[{ endpoints: [{ addresses: [] }] }, "addressType Required", "endpoints[0].addresses Required"]],
  ],
  [Lease, [], [[{ spec: { leaseDurationSeconds: 0 } }, "spec.leaseDurationSeconds Invalid"]]],
  [
    Deployment,
    [],
    [
      [{}, "spec.selector Required", "spec.template.metadata.labels Invalid", "spec.template.spec.containers Required"],
      [
        { spec: { ...scaledToZero, template: template({ restartPolicy: "Never" }) } },
        "spec.template.spec.restartPolicy NotSupported",
      ],
      [
        { spec: { ...scaledToZero, strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: "0%" } } } },
        "spec.strategy.rollingUpdate.maxUnavailable Invalid",
      ],
    ],
  ],
  [ReplicationController, [], [[{}, "spec.selector Required", "spec.template Required"]]],
  [
    Job,
    [],
    [
      [{ spec: { template: template() } }, "spec.template.spec.restartPolicy Required"],
      [{ spec: { ...suspendedJobSpec, completionMode: "Indexed", parallelism: 2 } }, "spec.completions Required"],
    ],
  ],
  [
    CronJob,
    [],
    [
      ...["* * * *", "60 * * * *", "0 0 L * *", "0 0 * * 7", "*/0 * * * *", "@reboot", "TZ=UTC * * * * *"].map(
        (schedule) => [{ spec: { ...cronJobSpec, schedule } }, "spec.schedule Invalid"],
      ),
      ...["Local", "Mars/Olympus", "+01:00"].map((timeZone) => [
        { spec: { ...cronJobSpec, timeZone } },
        "spec.timeZone Invalid",
      ]),
    ],
  ],
  [
    PodDisruptionBudget,
    [],
    [[{ spec: { minAvailable: "101%", maxUnavailable: 1 } }, "spec Invalid", "spec.minAvailable Invalid"]],
  ],
  [
    HorizontalPodAutoscaler,
    [],
    [
      [
        { spec: { scaleTargetRef, minReplicas: 2, maxReplicas: 1, metrics: [{ type: "Pods" }] } },
        "spec.maxReplicas Invalid",
        "spec.metrics[0].pods Required",
      ],
    ],
  ],
  [PersistentVolumeClaim, [], [[{}, "spec.accessModes Required", "spec.resources[storage] Required"]]],
];

for (const [resource, rows, cases] of REFUSED) {
  behaviour(`an invalid ${resource.kind} is refused, with the fields at fault`, rows, async (t) => {
    for (const [draft, ...causes] of cases)
      await expectCauses(t.create(resource, { metadata: { name: "x" }, ...draft }), causes);
  });
}

const otherSelector = { spec: { selector: { matchExpressions: [{ key: "app", operator: "Exists" }] } } };

/** A kind, a draft, a merge patch that is taken, and one that is refused. */
const FIXED = [
  [Secret, {}, { stringData: { a: "b" } }, { type: "other" }, "type Invalid"],
  [
    Pod,
    pod({ activeDeadlineSeconds: 900 }),
    { spec: { activeDeadlineSeconds: 800 } },
    { spec: { hostname: "h" } },
    "spec Forbidden",
  ],
  [
    Service,
    service(),
    { spec: { type: "NodePort" } },
    { spec: { type: "ClusterIP", clusterIP: "None" } },
    "spec.clusterIPs[0] Invalid",
  ],
  [EndpointSlice, { addressType: "IPv4" }, { ports: [{ port: 1 }] }, { addressType: "IPv6" }, "addressType Invalid"],
  [Deployment, { spec: scaledToZero }, { spec: { paused: true } }, otherSelector, "spec.selector Invalid"],
  [DaemonSet, { spec: daemonSetSpec }, { spec: { minReadySeconds: 1 } }, otherSelector, "spec.selector Invalid"],
  [
    StatefulSet,
    { spec: scaledToZero },
    { spec: { ordinals: { start: 2 } } },
    { spec: { serviceName: "s" } },
    "spec Forbidden",
  ],
  [ControllerRevision, { revision: 1, data: { a: 1 } }, { revision: 2 }, { data: { a: 2 } }, "data Invalid"],
  [
    Job,
    { spec: suspendedJobSpec },
    { spec: { template: { spec: { nodeSelector: { a: "b" } } } } },
    { spec: { template: { spec: { hostname: "h" } } } },
    "spec.template Invalid",
  ],
  [
    PersistentVolumeClaim,
    { spec: claimSpec },
    { spec: { volumeName: "absent" } },
    { spec: { resources: { requests: { storage: "2Gi" } } } },
    "spec Forbidden",
  ],
];

for (const [resource, draft, taken, refused, cause] of FIXED) {
  behaviour(`only some fields of ${resource.plural} may change`, [], async (t) => {
    const created = await t.create(resource, { metadata: { name: "x" }, ...draft });
    const { metadata } = await t.patch(resource, "x", taken);
    expect(metadata.generation > created.metadata.generation).toBe(created.metadata.generation !== undefined);
    await expectCauses(t.patch(resource, "x", refused), [cause]);
  });
}
