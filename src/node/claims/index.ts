// The node's side of persistent storage: its drivers, and what it tells the API of them.
import { join } from "node:path";
import { Node } from "../../model/generated/core-v1.ts";
import { CSINode } from "../../model/generated/storage-v1.ts";
import { equal } from "../../model/json.ts";
import { messageOf } from "../../model/log.ts";
import { type Erasure, erasureOf, erasurePatch, erasuresOf } from "../../model/storage.ts";
import { type Index, type ReadonlyTable, Table } from "../../model/table.ts";
import { sleep } from "../../model/clock.ts";
import { patch, step } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import { type LoopEnvironment, runController } from "../../reconcile/loop.ts";
import type { NodeDriver } from "../../storage/driver.ts";
import { builtInDrivers, type Drivers, nodeDrivers } from "../../storage/drivers.ts";
import { followOwnNode } from "../registration/node.ts";
import type { NodeSettings } from "../settings.ts";
import type { Staged, Stager } from "./claims.ts";
import { DriverStager } from "./stager.ts";

export interface NodeStorage {
  readonly stager: Stager;
  readonly drivers: Drivers<NodeDriver>;
  /** By name, the node's own object. */
  readonly ownNode: ReadonlyTable<Node>;
  /** For the Node's status. A node that registers afresh says at once what it has mounted. */
  volumesInUse(): string[] | undefined;
}

type Step = { readonly type: "register" } | { readonly type: "erase"; readonly uid: string; readonly erasure: Erasure };

const everything: Index<Staged> = () => [""];
const ERASURE_RETRY_MS = 5000;

export function startStorage(
  { name, dir, address }: Pick<NodeSettings, "name" | "dir" | "address">,
  environment: LoopEnvironment,
  all = builtInDrivers,
): NodeStorage {
  const { client, clock, signal } = environment;
  const drivers = nodeDrivers({ ...environment, nodeName: name, address, dir: join(dir, "storage") }, all);
  const ownNode = followOwnNode(name, environment);
  const stager = new DriverStager(join(dir, "staged"), drivers, ownNode, environment);
  /** By UID: the Node that has its CSINode, and the volumes being erased. */
  const begun = new Table<true>();

  /** No other node could want a volume that is bound to this one. */
  function inUse(records: readonly Staged[]): string[] | undefined {
    const names = records.filter(({ driver }) => !drivers.named(driver)?.capabilities.boundToNode);
    return names.length > 0 ? names.map(({ uniqueName }) => uniqueName).toSorted() : undefined;
  }

  async function erase(uid: string, { driver, handle }: Erasure): Promise<void> {
    const answer = (rest: Partial<Erasure>): Promise<unknown> =>
      client.patch(Node, { name }, erasurePatch(uid, { driver, handle, ...rest }), { signal });
    try {
      await (await drivers.open(driver)).delete?.(handle, signal);
      await answer({ isDone: true });
    } catch (error) {
      const isStillAsked = ownNode.table.all().some((node) => erasureOf(node, uid));
      if (isStillAsked) await answer({ problem: messageOf(error) }).catch(() => {});
      await sleep(clock, ERASURE_RETRY_MS, signal);
    }
    begun.set(uid, undefined);
  }

  async function register({ apiVersion, kind, metadata: { uid } }: Node): Promise<void> {
    const entries = drivers.all.map((driver) => {
      const count = driver.capabilities.attachLimit;
      return { name: driver.name, nodeID: name, ...(count !== undefined && { allocatable: { count } }) };
    });
    const draft = {
      metadata: { name, ownerReferences: [{ apiVersion, kind, name, uid }] },
      spec: { drivers: entries },
    };
    const existing = await client.find(CSINode, { name });
    const isCurrent = existing?.metadata.ownerReferences?.[0]?.uid === uid && equal(existing.spec.drivers, entries);
    // A driver's entry cannot be changed in place.
    const cause = { reason: "Reregistered", message: `Node ${name} has registered its storage drivers afresh` };
    if (existing && !isCurrent) await client.delete(CSINode, { name }, { cause });
    if (!isCurrent) await client.create(CSINode, draft);
    begun.set(uid, true);
  }

  runController<Node, Step>(
    {
      name: "kubelet",
      resource: Node,
      subjects: ownNode.table,
      waitCondition: "StorageWaiting",
      decide(node, world) {
        const records = world.search(stager.staged, everything, "");
        const volumesInUse = inUse(records);
        const actions: Action<Step>[] = [];
        if (!equal(volumesInUse, node.status?.volumesInUse))
          actions.push(
            patch(Node, node, { status: { volumesInUse: volumesInUse ?? null } }, { subresource: "status" }),
          );
        for (const [uid, erasure] of erasuresOf(node)) {
          const isStaged = records.some(({ uniqueName }) =>
            uniqueName.endsWith(`/${erasure.driver}^${erasure.handle}`),
          );
          if (!erasure.isDone && !isStaged && !world.read(begun, uid))
            actions.push(step({ type: "erase", uid, erasure }));
        }
        return { actions: world.read(begun, node.metadata.uid) ? actions : [...actions, step({ type: "register" })] };
      },
      async perform(next, { subject }) {
        if (next.type === "register") return register(subject);
        begun.set(next.uid, true);
        void erase(next.uid, next.erasure);
      },
    },
    environment,
  );
  return { stager, drivers, ownNode: ownNode.table, volumesInUse: () => inUse(stager.staged.all()) };
}
