import type { Socket } from "node:net";

/** Opens a TCP connection. A part is handed one because the way to an address may start in another network namespace. */
export type Dial = (host: string, port: number, signal?: AbortSignal) => Promise<Socket>;
