import { generateStoreKey } from "../keyring.ts";
import { EtcdClient, type EtcdSettings } from "./client.ts";
import { KEYS, openFormat } from "./layout.ts";
import { openEtcdStore, type EtcdEnvironment } from "./store.ts";

/**
 * Works while servers run: their watch brings them the new key ahead of anything encrypted with it. The key that is
 * replaced stays until the next rotation, for the writes that were on their way.
 */
export async function rotateEtcdKey(
  settings: EtcdSettings,
  environment: Pick<EtcdEnvironment, "clock" | "log">,
): Promise<void> {
  const reencrypt = async (): Promise<void> => {
    const store = await openEtcdStore(settings, { ...environment, onLost() {} });
    await store.reencrypt().finally(() => store.close());
  };
  const client = new EtcdClient(settings);
  try {
    await openFormat(client);
    const old = await client.get(KEYS);
    await reencrypt(); // So that nothing needs the key that is about to go.
    const keys = JSON.stringify([generateStoreKey(), JSON.parse(old?.value ?? "[]")[0]]);
    const swap = { expect: new Map([[KEYS, old?.revision ?? 0]]), changes: new Map([[KEYS, keys]]) };
    // If the expectation fails, an earlier try or another rotation has brought a new key, which is as good.
    await client.persist(() => client.transact(swap));
    await reencrypt();
  } finally {
    client.close();
  }
}
