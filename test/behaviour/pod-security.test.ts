import { expect } from "vitest";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { Namespace, Pod } from "../../src/model/generated/core-v1.ts";
import { behaviour, BUSYBOX, podSpec, refusal } from "../support/behaviour.ts";

const labelsFor = (modes) =>
  Object.fromEntries(Object.entries(modes).map(([mode, value]) => [`pod-security.kubernetes.io/${mode}`, value]));
const HARDENED = {
  allowPrivilegeEscalation: false,
  capabilities: { drop: ["ALL"] },
  runAsNonRoot: true,
  seccompProfile: { type: "RuntimeDefault" },
};

/** A spec that breaks every rule of the baseline. It is only ever sent as a dry run. */
const RECKLESS = {
  hostPID: true,
  hostIPC: true,
  securityContext: {
    runAsUser: 0,
    seccompProfile: { type: "Unconfined" },
    seLinuxOptions: { user: "u" },
    sysctls: [{ name: "net.core.somaxconn", value: "1" }],
  },
  volumes: [
    { name: "host", hostPath: { path: "/tmp" } },
    { name: "share", nfs: { server: "nfs.example.com", path: "/" } },
  ],
  containers: [
    {
      name: "a",
      image: BUSYBOX,
      ports: [{ containerPort: 80, hostPort: 80 }],
      livenessProbe: { httpGet: { host: "example.com", port: 80 } },
      securityContext: {
        privileged: true,
        capabilities: { add: ["SYS_ADMIN", "CHOWN"] },
        appArmorProfile: { type: "Unconfined" },
      },
    },
    {
      name: "b",
      image: BUSYBOX,
      ports: [{ containerPort: 81, hostPort: 81 }],
      securityContext: { runAsNonRoot: false, seLinuxOptions: { type: "spc_t" } },
    },
  ],
};

async function verdictsIn(tools, modes) {
  const namespace = await tools.createNamespace({ labels: labelsFor(modes) });
  return (spec) =>
    tools.create(Pod, { metadata: { namespace, name: "p" }, spec }, { dryRun: "All" }).then(
      () => "admitted",
      (error) => error.message.replace('pods "p" is forbidden: violates PodSecurity ', ""),
    );
}

behaviour("the baseline level names each way out of a container", [], async (tools) => {
  const verdict = await verdictsIn(tools, { enforce: "baseline" });
  expect(await verdict(podSpec())).toBe("admitted");
  expect((await verdict(RECKLESS)).split("), ")).toEqual([
    '"baseline:latest": forbidden AppArmor profile (container "a" must not set AppArmor profile type to "Unconfined"',
    'non-default capabilities (container "a" must not include "SYS_ADMIN" in securityContext.capabilities.add',
    "host namespaces (hostPID=true, hostIPC=true",
    'hostPath volumes (volume "host"',
    'hostPort (containers "a", "b" use hostPorts 80, 81',
    'probe or lifecycle host (container "a" uses probe or lifecycle host "example.com"',
    'privileged (container "a" must not set securityContext.privileged=true',
    'seLinuxOptions (pod and container "b" set forbidden securityContext.seLinuxOptions: type "spc_t"; user may not be set',
    'seccompProfile (pod must not set securityContext.seccompProfile.type to "Unconfined"',
    "forbidden sysctls (net.core.somaxconn)",
  ]);
});

behaviour("the restricted level asks for a hardened container", [], async (tools) => {
  const verdict = await verdictsIn(tools, { enforce: "restricted" });
  expect(await verdict(podSpec({ securityContext: HARDENED }))).toBe("admitted");
  expect((await verdict(podSpec())).split("), ")).toEqual([
    '"restricted:latest": allowPrivilegeEscalation != false (container "main" must set securityContext.allowPrivilegeEscalation=false',
    'unrestricted capabilities (container "main" must set securityContext.capabilities.drop=["ALL"]',
    'runAsNonRoot != true (pod or container "main" must set securityContext.runAsNonRoot=true',
    'seccompProfile (pod or container "main" must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost")',
  ]);
  expect((await verdict(RECKLESS)).split("), ").slice(-5)).toEqual([
    'unrestricted capabilities (containers "a", "b" must set securityContext.capabilities.drop=["ALL"]; container "a" must not include "CHOWN", "SYS_ADMIN" in securityContext.capabilities.add',
    'restricted volume types (volumes "host", "share" use restricted volume types "hostPath", "nfs"',
    'runAsNonRoot != true (container "b" must not set securityContext.runAsNonRoot=false',
    "runAsUser=0 (pod must not set runAsUser=0",
    'seccompProfile (pod must not set securityContext.seccompProfile.type to "Unconfined")',
  ]);
});

behaviour("a pinned version holds pods to the standard of its day", [], async (tools) => {
  const verdict = await verdictsIn(tools, { enforce: "restricted", "enforce-version": "v1.18" });
  const securityContext = { allowPrivilegeEscalation: false, runAsNonRoot: true };
  expect(await verdict(podSpec({ securityContext }))).toBe("admitted");
  const sysctls = [{ name: "net.ipv4.tcp_keepalive_time", value: "60" }];
  expect(await verdict(podSpec({ securityContext }, { securityContext: { sysctls } }))).toBe(
    '"restricted:v1.18": forbidden sysctls (net.ipv4.tcp_keepalive_time)',
  );
  for (const modes of [{ enforce: "strict" }, { "warn-version": "1.30" }])
    expect(
      (await refusal(tools.patch(Namespace, tools.namespace, { metadata: { labels: labelsFor(modes) } }))).code,
    ).toBe(422);
});

behaviour("tightening a namespace warns of its pods and workloads, and bars new containers", [], async (tools) => {
  const { namespace, create, patch } = tools;
  const warnings = [];
  const client = tools.clientWith({ onWarning: (warning) => warnings.push(warning) });
  const spec = podSpec({}, { hostIPC: true, schedulingGates: [{ name: "hold" }] });
  for (const name of ["a", "b"]) await create(Pod, { metadata: { name }, spec });
  const tighten = (options) =>
    client.patch(Namespace, { name: namespace }, { metadata: { labels: labelsFor({ enforce: "baseline" }) } }, options);
  await tools.eventually(async () => {
    await tighten({ dryRun: "All" });
    expect(warnings.splice(0)).toEqual([
      `existing pods in namespace "${namespace}" violate the new PodSecurity enforce level "baseline:latest"`,
      "a (and 1 other pod): host namespaces",
    ]);
  });
  await tighten();
  await tools.eventually(() => refusal(create(Pod, { metadata: { name: "c" }, spec }, { dryRun: "All" })));

  warnings.length = 0;
  const labels = { app: "a" };
  await client.create(Deployment, {
    metadata: { namespace, name: "d" },
    spec: { replicas: 0, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
  expect(warnings).toEqual(['would violate PodSecurity "baseline:latest": host namespaces (hostIPC=true)']);
  await patch(Pod, "a", { metadata: { labels } });
  expect(
    (
      await refusal(
        patch(Pod, "a", { spec: { containers: [{ name: "main", image: "other" }] } }, { type: "strategic" }),
      )
    ).code,
  ).toBe(403);
  const debug = { spec: { ephemeralContainers: [{ name: "debug", image: BUSYBOX }] } };
  expect((await refusal(patch(Pod, "a", debug, { subresource: "ephemeralcontainers" }))).code).toBe(403);
});
