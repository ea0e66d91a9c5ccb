import { Service } from "../../model/generated/core-v1.ts";
import { isPublishable } from "../../model/load-balancer.ts";
import { messageOf } from "../../model/log.ts";
import { serveDns } from "../dns/server.ts";
import { startIdling } from "../idling/index.ts";
import { startRouter } from "../router/index.ts";
import type { NetworkEnvironment } from "./environment.ts";
import type { PodNetwork } from "./network.ts";
import { Nftables } from "./nft.ts";
import { openPodNetwork } from "./pod-network.ts";
import { serveServices } from "./services.ts";

/** Starts the pod network, its policies, Services, DNS and the router. It needs no answer from the API to return. */
export async function startNetwork(environment: NetworkEnvironment): Promise<PodNetwork> {
  const nftables = new Nftables(environment);
  const network = await openPodNetwork(environment, nftables);
  await serveDns(environment);
  const idling = startIdling(environment, network.namespaceAt);
  if (environment.settings.router) startRouter(environment, environment.settings.router, idling);
  void serveServices(environment, nftables, idling);
  void publishWhenAsked(environment);
  return network;
}

async function publishWhenAsked(environment: NetworkEnvironment): Promise<void> {
  const { informers, log, signal } = environment;
  const services = informers.of(Service);
  await services.until(() => services.isKnown && services.table.all().some(isPublishable));
  if (signal.aborted) return;
  try {
    const { publishLoadBalancers } = await import("./publisher.ts");
    await publishLoadBalancers(environment);
  } catch (error) {
    log.error("cannot publish LoadBalancer Services", { error: messageOf(error) });
  }
}
