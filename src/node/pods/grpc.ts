// The one gRPC call that a probe makes: grpc.health.v1.Health/Check, whose two messages have one field each.
import { connect } from "node:http2";

const SERVING = 1;
const STATUS_NAMES = ["UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"];
const UNIMPLEMENTED = "12";
/** Each message follows a byte for its compression and four for its length. */
const PREFIX_BYTES = 5;
const LONGEST_ANSWER_BYTES = 4096;

export async function checkGrpcHealth(
  address: string,
  service: string,
  userAgent: string,
  signal: AbortSignal,
): Promise<void> {
  const session = connect(`http://${address}`).on("error", () => {});
  try {
    const headers = { "content-type": "application/grpc", te: "trailers", "user-agent": userAgent };
    const call = session.request(
      { ":method": "POST", ":path": "/grpc.health.v1.Health/Check", ...headers },
      { signal },
    );
    // A call that fails at once has its status among the headers, and no trailers.
    const outcome: Record<string, unknown> = {};
    for (const part of ["response", "trailers"]) call.on(part, (fields: object) => Object.assign(outcome, fields));
    call.end(requestFor(service));
    let answer = Buffer.alloc(0);
    for await (const chunk of call as AsyncIterable<Buffer>)
      answer = Buffer.concat([answer, chunk]).subarray(0, LONGEST_ANSWER_BYTES);

    const code = String(outcome["grpc-status"]);
    if (code === UNIMPLEMENTED)
      throw new Error("this server does not implement the grpc health protocol (grpc.health.v1.Health)");
    if (code !== "0")
      throw new Error(`health rpc probe failed: code ${code}: ${String(outcome["grpc-message"] ?? "")}`);
    const status = answer[PREFIX_BYTES + 1] ?? 0;
    if (status !== SERVING) throw new Error(`service unhealthy (responded with "${STATUS_NAMES[status] ?? status}")`);
  } finally {
    session.destroy();
  }
}

function requestFor(service: string): Buffer {
  const name = Buffer.from(service);
  const length: number[] = [];
  for (let rest = name.length; rest > 0; rest >>>= 7) length.push(rest > 0x7f ? (rest & 0x7f) | 0x80 : rest);
  const message = name.length > 0 ? Buffer.concat([Buffer.of(0x0a, ...length), name]) : name;
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}
