// The router's sockets. The router itself is loaded when the first Route exists or the first connection comes.
import { createServer, type Server, type Socket } from "node:net";
import { duplicate } from "../../linux/descriptors.ts";
import { listenIn } from "../../linux/sockets.ts";
import { Route } from "../../model/generated/openshift-route-v1.ts";
import { messageOf } from "../../model/log.ts";
import type { NetworkEnvironment } from "../network/environment.ts";
import { Sync } from "../network/sync.ts";
import type { Router } from "./router.ts";
import { type Door, PORTS_FOR_PODS, type RouterSettings, SCHEMES, USUAL_PORTS } from "./settings.ts";

export async function startRouter(environment: NetworkEnvironment, settings: RouterSettings): Promise<void> {
  const { informers, log, signal, nodeNetworkNamespace } = environment;
  let loading: Promise<Router> | undefined;
  const load = (): Promise<Router> =>
    (loading ??= import("./router.ts").then(({ openRouter }) => openRouter(environment)));

  function serverFor(door: Door): Server {
    const complain = (error: unknown): void => log.warn("the router lost a connection", { error: messageOf(error) });
    const accept = (socket: Socket): void => {
      socket.on("error", () => {}); // Its closing, which follows, is what counts.
      load()
        .then((router) => router.accept(socket, door))
        .catch((error: unknown) => (complain(error), socket.destroy()));
    };
    const server = createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true }, accept);
    signal.addEventListener("abort", () => server.close());
    return server.on("error", (error) => server.listening && complain(error));
  }

  for (const scheme of SCHEMES) {
    const server = serverFor({ scheme, httpsPort: USUAL_PORTS.https });
    await listenIn(nodeNetworkNamespace, server, environment.settings.dnsAddress, PORTS_FOR_PODS[scheme]);
  }

  const { address, ports, shared } = settings;
  const published = SCHEMES.map((scheme) => ({ scheme, server: serverFor({ scheme, httpsPort: ports.https }) }));
  shared?.followDuty((isOnDuty) => {
    for (const { scheme, server } of published) {
      // Closing a server closes its descriptor, so it gets a copy.
      if (isOnDuty && !server.listening) server.listen({ fd: duplicate(shared.descriptors[scheme]) });
      else if (!isOnDuty && server.listening) server.close();
    }
  });

  const routes = informers.of(Route);
  const publishing = new Sync("the router's ports", environment, async () => {
    await load();
    // A machine's ports stay free for others until there is something to serve.
    for (const { scheme, server } of shared ? [] : published)
      if (!server.listening) await listenIn(nodeNetworkNamespace, server, address, ports[scheme]);
  });
  void routes.until(() => routes.table.size > 0).then(() => publishing.request());
}
