// Requests over HTTP/2 byte for byte, for what no client would send. Those of one session arrive in order.
import { connect } from "node:http2";
import { text } from "node:stream/consumers";

/** `tls` has `ca`, and perhaps `cert` and `key`. The `common` headers go with every request. */
export function openSession(server, tls, common = {}) {
  const session = connect(server, { ...tls, maxSessionMemory: 256 }).on("error", () => {});

  /** Sends a request's head. The caller ends the `stream`, and reads it unless it calls `answer`. */
  function begin(method, path, headers = {}) {
    const all = { ":method": method, ":path": path, "content-type": "application/json", ...common, ...headers };
    const stream = session.request(all, { endStream: method === "GET" }).on("error", () => {});
    const head = new Promise((resolve, reject) => {
      stream.once("response", resolve).once("close", () => reject(new Error(`${method} ${path} got no answer`)));
    });
    head.catch(() => {});
    async function answer() {
      const { ":status": code, "retry-after": retryAfter } = await head;
      return { code, retryAfter, body: await text(stream) };
    }
    return { stream, head, answer };
  }

  return {
    begin,
    /** The body is sent without a length, as it is in chunks. */
    send(method, path, body, headers) {
      const { stream, answer } = begin(method, path, headers);
      if (method !== "GET")
        stream.end(typeof body === "object" && !Buffer.isBuffer(body) ? JSON.stringify(body) : body);
      return answer();
    },
    close: () => session.destroy(),
  };
}
