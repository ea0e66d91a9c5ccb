// The process of a local cluster's server.
import { once } from "node:events";
import { createServer } from "node:net";
import { acceptCrowds } from "../linux/accept.ts";
import { startControlPlane } from "./control-plane.ts";
import { runDaemon } from "./daemon.ts";
import { serverDial } from "./fabric.ts";
import { settleServer } from "./rootless/inside.ts";
import { descriptorPath, Inherited } from "./supervisor.ts";

void runDaemon(async (daemon) => {
  if (daemon.settings.rootless) await settleServer(daemon.dir, daemon.name);
  const networkNamespace = descriptorPath(Inherited.fabricNamespace);
  await startControlPlane(daemon, {
    networkNamespace,
    dial: serverDial(networkNamespace, daemon.settings),
    listen(https) {
      const fabric = createServer({ noDelay: true }, (socket) => https.emit("connection", socket));
      acceptCrowds(https);
      acceptCrowds(fabric);
      return Promise.all([
        once(https.listen({ fd: Inherited.server.publishedListener }), "listening"),
        once(fabric.listen({ fd: Inherited.server.fabricListener }), "listening"),
      ]);
    },
  });
});
