// A node's part in idling. Until a Service is idled, or asks to be, it has no socket and no timer.
import type { Route } from "../../model/generated/openshift-route-v1.ts";
import { keyOf } from "../../model/object.ts";
import { targetsOf } from "../../model/routes.ts";
import type { NetworkEnvironment } from "../network/environment.ts";
import { relayFor, type RelayParts } from "./relay.ts";
import { type Closing, type HoldOutcome, Sleepers } from "./sleepers.ts";
import { StandIns } from "./stand-ins.ts";
import { Traffic } from "./traffic.ts";

export interface Idling {
  readonly sleepers: Sleepers;
  readonly standIns: StandIns;
  /** Counts a Route's client, which has to wait for the promise, if there is one. */
  hold(route: Route, client: Closing, hasEndpoints: boolean): Promise<HoldOutcome> | undefined;
}

export function startIdling(environment: NetworkEnvironment, namespaceAt: RelayParts["namespaceAt"]): Idling {
  const sleepers = new Sleepers(environment);
  const traffic = new Traffic(environment);
  return {
    sleepers,
    standIns: new StandIns(environment, sleepers, relayFor(environment, { sleepers, traffic, namespaceAt })),
    hold(route, client, hasEndpoints) {
      const keys = targetsOf(route)
        .filter(({ weight }) => weight !== 0)
        .map(({ name }) => keyOf({ namespace: route.metadata.namespace, name }));
      for (const key of keys) traffic.count(key, client);
      const asleep = keys.filter((key) => sleepers.asleep.get(key));
      for (const key of asleep) sleepers.wake(key);
      // Where a Route has another Service that is awake, that one answers meanwhile.
      if (asleep.length === 0 || (asleep.length < keys.length && hasEndpoints)) return undefined;
      return Promise.race(asleep.map((key) => sleepers.hold(key, client)));
    },
  };
}
