// Sends the Alerts to the Alertmanagers that the cluster's monitoring configuration names.
import type { Alertmanager } from "../../../client/alertmanager.ts";
import { withDeadline } from "../../../model/abort.ts";
import { Alert } from "../../../model/alerts.ts";
import { findCondition } from "../../../model/conditions.ts";
import type { Dial } from "../../../model/dial.ts";
import { ConfigMap } from "../../../model/generated/core-v1.ts";
import { ClusterOperator } from "../../../model/generated/openshift-config-v1.ts";
import { unbracketed } from "../../../model/ip.ts";
import { messageOf } from "../../../model/log.ts";
import {
  ALERT_DELIVERY_WAITING,
  MONITORING_CONFIG,
  MONITORING_CONFIG_KEY,
  type MonitoringConfig,
  NO_MONITORING_CONFIG,
  readMonitoringConfig,
} from "../../../model/monitoring.ts";
import { keyOf } from "../../../model/object.ts";
import { counter } from "../../../model/prometheus.ts";
import { everything, Table } from "../../../model/table.ts";
import { step } from "../../../reconcile/actions.ts";
import type { Controller, Decision } from "../../../reconcile/controller.ts";
import type { LoopEnvironment } from "../../../reconcile/loop.ts";
import { awaiting, type Wait } from "../../../reconcile/wait.ts";
import type { World } from "../../../reconcile/world.ts";
import { by, earliest } from "../../lists.ts";
import { bodyOf, type Delivery, LONGEST_RETRY_MS, type Message, planFor, postable } from "./plan.ts";
import { targetsOf } from "./targets.ts";

type Step =
  | { readonly type: "read"; readonly text: string }
  | { readonly type: "send"; readonly message: Message }
  | { readonly type: "forget"; readonly target: Alertmanager };

type SenderParts = Pick<LoopEnvironment, "clock" | "log" | "signal" | "metrics"> & {
  readonly dial: Dial;
  readonly clusterDomain?: string;
};

export function alertSender(parts: SenderParts): Controller<ClusterOperator, Step> {
  const { clock, log, signal, metrics, dial, clusterDomain = "cluster.local" } = parts;
  /** Reading YAML is no work for a decision. The one row is the text that was last read. */
  const configs = new Table<MonitoringConfig & { readonly text: string }>();
  configs.set("", { ...NO_MONITORING_CONFIG, text: "" });
  /** By `nameOf`. */
  const deliveries = new Table<Delivery>();
  const counts = { success: 0, failure: 0 };
  metrics?.add(() => {
    const samples = Object.entries(counts).map(([result, value]) => ({ labels: { result }, value }));
    return [counter("underway_alertmanager_requests_total", "Requests to Alertmanagers.", samples)];
  }, signal);

  /** It is not awaited, so that one Alertmanager holds up no other. */
  async function send(message: Message): Promise<void> {
    const { target } = message;
    const name = nameOf(target);
    const underWay: Delivery = { ...message, failure: deliveries.get(name)?.failure };
    deliveries.set(name, underWay);
    let failure: Delivery["failure"];
    try {
      const { postAlerts } = await import("../../../client/alertmanager.ts");
      await withDeadline(clock, target.timeoutMs, signal, (limit) =>
        postAlerts(target, bodyOf(message, clock.nowMs()), dial, limit),
      );
    } catch (error) {
      failure = { message: messageOf(error), count: (underWay.failure?.count ?? 0) + 1 };
      if (failure.count === 1 && !signal.aborted) log.warn("cannot send alerts", { to: name, error: failure.message });
    }
    counts[failure ? "failure" : "success"]++;
    if (deliveries.get(name) === underWay) deliveries.set(name, { ...message, failure, endedAtMs: clock.nowMs() });
  }

  function decide(config: MonitoringConfig, world: World): Decision<ClusterOperator, Step> {
    const problems: string[] = [];
    const targets = new Map<string, Alertmanager>();
    for (const alertmanager of config.alertmanagers) {
      const found = targetsOf(alertmanager, clusterDomain, world);
      if (typeof found === "string") problems.push(`Alerts cannot be sent to ${alertmanager.url}: ${found}`);
      else for (const target of found) targets.set(nameOf(target), target);
    }
    const alerts = targets.size > 0 ? world.list(Alert).toSorted(by(({ metadata }) => metadata.name)) : [];
    const firing = alerts.map((alert) => postable(alert, config.externalLabels));
    const plans = Array.from(targets, ([name, target]) => {
      const last = world.read(deliveries, name);
      if (last?.failure)
        problems.push(
          `Alerts cannot be sent to ${name}: ${last.failure.message}. They are tried at least every ${LONGEST_RETRY_MS / 1000} s`,
        );
      return planFor(target, firing, last, world.nowMs);
    });
    const dropped = world.search(deliveries, everything, "", ({ target }) => !targets.has(nameOf(target)));
    return {
      actions: [
        ...dropped.map(({ target }) => step<Step>({ type: "forget", target })),
        ...plans.flatMap(({ message }) => (message ? [step<Step>({ type: "send", message })] : [])),
      ],
      wait: waitFor(config, problems),
      revisitAtMs: earliest(plans.map(({ dueAtMs }) => dueAtMs)),
    };
  }

  return {
    name: "alert-sender",
    resource: ClusterOperator,
    waitCondition: ALERT_DELIVERY_WAITING,
    selects: ({ metadata }) => metadata.name === "monitoring",

    decide({ status }, world) {
      const text = world.get(ConfigMap, MONITORING_CONFIG)?.data?.[MONITORING_CONFIG_KEY] ?? "";
      const config = world.read(configs, "");
      if (config?.text === text) return decide(config, world);
      const { reason, message = "" } = findCondition(status?.conditions, ALERT_DELIVERY_WAITING) ?? {};
      return { actions: [step({ type: "read", text })], wait: reason ? { reason, message, on: [] } : undefined };
    },

    async perform(next) {
      if (next.type === "read") configs.set("", { ...(await readMonitoringConfig(next.text)), text: next.text });
      else if (next.type === "send") void send(next.message);
      else deliveries.set(nameOf(next.target), undefined);
    },
  };
}

function nameOf({ url, host, port }: Alertmanager): string {
  return unbracketed(new URL(url).hostname) === host ? url : `${url} at ${host}:${port}`;
}

function waitFor(config: MonitoringConfig, problems: readonly string[]): Wait | undefined {
  const on = [awaiting(ConfigMap, MONITORING_CONFIG)];
  const [mistake] = config.problems;
  if (mistake) {
    const message = `No alerts are sent, because ConfigMap ${keyOf(MONITORING_CONFIG)} has a mistake: ${mistake}`;
    return { reason: "InvalidMonitoringConfig", message, on };
  }
  return problems.length > 0 ? { reason: "AlertsNotDelivered", message: problems.join("\n"), on } : undefined;
}
