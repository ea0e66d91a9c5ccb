// Probes and life-cycle hooks.
import type { Field } from "../../../../model/field.ts";
import type { Container, LifecycleHandler, Probe } from "../../../../model/generated/core-v1.ts";
import { portName, portNumber } from "../../../../model/names.ts";
import { between, must, nonNegativeFields, oneMemberOf, optional, positive, required, type Rule } from "../../rules.ts";
import { PROBES } from "./defaults.ts";

export const portOrName: Rule<number | string> = (port) =>
  typeof port === "number" ? portNumber(port) : portName(port);

const headerName = must<string>(
  (name) => /^[-A-Za-z0-9]+$/.test(name),
  "a valid HTTP header must consist of alphanumeric characters or '-'",
);

function validateHandler(handler: Probe & LifecycleHandler, at: Field, graceSeconds: number): void {
  const type = oneMemberOf(at, handler, ["exec", "httpGet", "tcpSocket", "grpc", "sleep"], "handler type");
  if (type === "exec") required(at.child("exec", "command"), handler.exec?.command);
  else if (type === "sleep") optional(at.child("sleep"), handler.sleep?.seconds, between(0, graceSeconds));
  else if (type) at.child(type, "port").check(handler[type]?.port ?? 0, portOrName);
  if (type !== "httpGet") return;
  at.child("httpGet", "scheme").oneOf(handler.httpGet?.scheme, ["HTTP", "HTTPS"]);
  for (const { name } of handler.httpGet?.httpHeaders ?? []) at.child("httpGet", "httpHeaders").check(name, headerName);
}

export function validateProbesAndHooks(container: Container, at: Field, graceSeconds: number): void {
  for (const hook of ["postStart", "preStop"] as const) {
    const handler = container.lifecycle?.[hook];
    if (handler) validateHandler(handler, at.child("lifecycle", hook), graceSeconds);
  }
  for (const name of PROBES) {
    const [probe, field] = [container[name], at.child(name)];
    if (!probe) continue;
    validateHandler(probe, field, graceSeconds);
    nonNegativeFields(
      field,
      probe,
      "initialDelaySeconds",
      "timeoutSeconds",
      "periodSeconds",
      "successThreshold",
      "failureThreshold",
    );
    const grace = field.child("terminationGracePeriodSeconds");
    optional(grace, probe.terminationGracePeriodSeconds, positive);
    if (name !== "readinessProbe") {
      if (probe.successThreshold !== 1) field.child("successThreshold").invalid(probe.successThreshold, "must be 1");
    } else if (probe.terminationGracePeriodSeconds !== undefined) {
      grace.invalid(probe.terminationGracePeriodSeconds, "must not be set for readinessProbes");
    }
  }
}
