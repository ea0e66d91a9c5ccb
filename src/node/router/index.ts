// The router's sockets. The router itself is loaded when the first Route exists or the first connection comes.
import { createServer, type Server, type Socket } from "node:net";
import { duplicate } from "../../linux/descriptors.ts";
import { listenIn } from "../../linux/sockets.ts";
import { Route } from "../../model/generated/openshift-route-v1.ts";
import { messageOf } from "../../model/log.ts";
import type { Idling } from "../idling/index.ts";
import type { NetworkEnvironment } from "../network/environment.ts";
import { Sync } from "../network/sync.ts";
import type { Router } from "./router.ts";
import { type Door, PORTS_FOR_PODS, type RouterSettings, type Scheme, SCHEMES, USUAL_PORTS } from "./settings.ts";

/** At each port. */
const MOST_CONNECTIONS = 20_000;

export function startRouter(environment: NetworkEnvironment, settings: RouterSettings, { hold }: Idling): void {
  const { informers, log, signal, nodeNetworkNamespace } = environment;
  let loading: Promise<Router> | undefined;
  const load = (): Promise<Router> =>
    (loading ??= import("./router.ts").then(({ openRouter }) => openRouter(environment, hold)));

  function serverFor(door: Door): Server {
    const complain = (error: unknown): void => log.warn("the router lost a connection", { error: messageOf(error) });
    const accept = (socket: Socket): void => {
      socket.on("error", () => {}); // Its closing, which follows, is what counts.
      load()
        .then((router) => router.accept(socket, door))
        .catch((error: unknown) => (complain(error), socket.destroy()));
    };
    const server = createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true }, accept);
    server.maxConnections = MOST_CONNECTIONS;
    signal.addEventListener("abort", () => server.close());
    return server.on("error", (error) => server.listening && complain(error));
  }

  /** A port that is taken is tried again, and holds up nothing else. */
  function keepListening(door: Door, address: string, port: number): void {
    const server = serverFor(door);
    const listen = async (): Promise<void> => void (await listenIn(nodeNetworkNamespace, server, address, port));
    new Sync(`the router's port ${port}`, environment, listen).request();
  }

  const { address, ports, shared } = settings;
  const routes = informers.of(Route);
  const firstRoute = routes.until(() => routes.table.size > 0);
  void firstRoute.then(() => (signal.aborted ? undefined : load()));
  for (const scheme of SCHEMES) {
    keepListening({ scheme, httpsPort: USUAL_PORTS.https }, environment.settings.dnsAddress, PORTS_FOR_PODS[scheme]);
    const door = { scheme, httpsPort: ports.https };
    if (shared) acceptOnDuty(serverFor(door), scheme, shared);
    // A machine's ports stay free for others until there is something to serve.
    else void firstRoute.then(() => keepListening(door, address, ports[scheme]));
  }
}

function acceptOnDuty(server: Server, scheme: Scheme, shared: NonNullable<RouterSettings["shared"]>): void {
  shared.followDuty((isOnDuty) => {
    // Closing a server closes its descriptor, so it gets a copy.
    if (isOnDuty && !server.listening) server.listen({ fd: duplicate(shared.descriptors[scheme]) });
    else if (!isOnDuty && server.listening) server.close();
  });
}
