import { Alert } from "../../model/alerts.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { type Family, gauge } from "../../model/prometheus.ts";
import { LiveWorld, NOT_LOADED } from "../../reconcile/live-world.ts";
import { type LoopEnvironment, runController } from "../../reconcile/loop.ts";
import type { World } from "../../reconcile/world.ts";
import type { ControllerSettings } from "../index.ts";
import { certificateExpiring } from "./certificates.ts";
import { alertController, type Rule } from "./controller.ts";
import { happeningRules } from "./happenings.ts";
import { hostnameLabelCollision, nodeDiskFilling, nodesSilentTogether } from "./nodes.ts";
import { alertSender } from "./sending/controller.ts";
import { waitOverdue } from "./waits.ts";

export type AlertSettings = Pick<ControllerSettings, "ownCertificates" | "dial" | "clusterDomain">;

/** monitoring/rules.yaml has each of these rules for Prometheus too, and test/alerts.test.ts holds the two together. */
export function startAlerts(
  environment: LoopEnvironment,
  { ownCertificates, dial, clusterDomain }: AlertSettings,
): void {
  const { informers, clock, profile, metrics, signal } = environment;
  const rules = [
    hostnameLabelCollision,
    nodesSilentTogether,
    nodeDiskFilling,
    waitOverdue,
    certificateExpiring(ownCertificates),
    ...happeningRules(informers.of(Pod).table, clock),
  ];
  for (const rule of rules) runController(alertController(rule), environment);
  if (dial) runController(alertSender({ ...environment, dial, clusterDomain }), environment);
  metrics?.add(() => familiesOf(rules, new LiveWorld(informers, clock.nowMs(), profile, undefined)), signal);
}

function familiesOf(rules: readonly Rule[], world: World): Family[] {
  try {
    const firing = new Set(world.list(Alert).map(({ rule }) => rule));
    const samples = rules.map(({ name, severity }) => ({
      labels: { rule: name, severity },
      value: Number(firing.has(name)),
    }));
    return [
      gauge("underway_alert_firing", "1 while the built-in alert fires.", samples),
      ...rules.flatMap((rule) => rule.measure?.(world) ?? []),
    ];
  } catch (error) {
    if (error === NOT_LOADED) return [];
    throw error;
  }
}
