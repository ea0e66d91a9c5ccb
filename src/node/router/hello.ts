// Reads the server's name from the start of a TLS connection (RFC 8446 section 4.1.2, RFC 6066 section 3). Pure.
const HANDSHAKE = 22;
const RECORD_HEAD = 5;
const SERVER_NAME = 0;

/** Undefined while more bytes are needed. Empty if the client names no server, or does not speak TLS. */
export function serverNameIn(bytes: Buffer): string | undefined {
  const fragments: Buffer[] = [];
  let at = 0;
  while (bytes[at] === HANDSHAKE && at + RECORD_HEAD <= bytes.length) {
    const end = at + RECORD_HEAD + bytes.readUInt16BE(at + 3);
    fragments.push(bytes.subarray(at + RECORD_HEAD, end));
    at = end;
  }
  const hello = Buffer.concat(fragments);
  if (hello.length >= 4 && hello.length >= 4 + hello.readUIntBE(1, 3)) return nameInHello(hello);
  return at < bytes.length && bytes[at] !== HANDSHAKE ? "" : undefined;
}

function nameInHello(hello: Buffer): string {
  try {
    // After the message's head, the version and the random bytes come the session, the ciphers and the compressions.
    let at = 4 + 2 + 32;
    for (const width of [1, 2, 1]) at += width + hello.readUIntBE(at, width);
    for (at += 2; hello.readUInt16BE(at) !== SERVER_NAME;) at += 4 + hello.readUInt16BE(at + 2);
    return hello.toString("latin1", at + 9, at + 9 + hello.readUInt16BE(at + 7)).toLowerCase();
  } catch {
    return ""; // The message ended first.
  }
}
