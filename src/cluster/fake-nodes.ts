// The one process of all fake nodes. It runs in the fabric.
import { runDaemon } from "./daemon.ts";
import { startFakeNodes } from "./fake-fleet.ts";
import { FABRIC_API_PORT, serverAddress } from "./settings.ts";

await runDaemon((daemon) => startFakeNodes(daemon, `https://${serverAddress(daemon.settings)}:${FABRIC_API_PORT}`));
