import { expect } from "vitest";
import { ConfigMap, Pod, Service } from "../../src/model/generated/core-v1.ts";
import { marked, MARKED, register, ruleFor } from "../support/admission.ts";
import { behaviour, isUnderway, podSpec } from "../support/behaviour.ts";
import { servingCredential } from "../support/webhook.ts";

const SERVER = `
  const { cert, key } = process.env;
  require("https").createServer({ cert, key }, async (incoming, outgoing) => {
    const { request, ...review } = await require("stream/consumers").json(incoming);
    const response = { uid: request.uid, allowed: false, status: { message: "at " + incoming.url } };
    outgoing.setHeader("content-type", "application/json").end(JSON.stringify({ ...review, response }));
  }).listen(8443);
  process.on("SIGTERM", () => process.exit());`;

behaviour("a webhook in a pod is reached through its Service's port, once the pod is ready", [], async (t) => {
  const { caBundle, cert, key } = servingCredential([`hook.${t.namespace}.svc`]);
  const labels = { app: "hook" };
  const clientConfig = { caBundle, service: { namespace: t.namespace, name: "hook", path: "/check", port: 444 } };
  await t.create(Service, {
    metadata: { name: "hook" },
    spec: { selector: labels, ports: [{ name: "tls", port: 444, targetPort: 8443 }] },
  });
  await register(t, [
    { rules: [ruleFor(ConfigMap)], objectSelector: { matchLabels: MARKED }, clientConfig, timeoutSeconds: 3 },
  ]);
  const attempt = () => t.create(ConfigMap, marked("a"));
  await expect(attempt()).rejects.toThrow(
    isUnderway ? `no endpoints available for service "hook" in "${t.namespace}"` : "failed calling webhook",
  );

  // The test image has no TLS server, so the pod runs this machine's Node.
  const container = {
    command: ["chroot", "/host", process.execPath, "-e", SERVER],
    env: Object.entries({ cert, key }).map(([name, value]) => ({ name, value })),
    volumeMounts: [{ name: "host", mountPath: "/host", readOnly: true }],
    securityContext: { capabilities: { add: ["SYS_CHROOT"] } },
    readinessProbe: { tcpSocket: { port: 8443 }, periodSeconds: 1 },
  };
  const spec = podSpec(container, { volumes: [{ name: "host", hostPath: { path: "/" } }] });
  await t.untilReady(await t.create(Pod, { metadata: { name: "hook", labels }, spec }));
  await t.eventually(() => expect(attempt()).rejects.toThrow("denied the request: at /check?timeout=3s"));
});
