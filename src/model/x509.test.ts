import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { fromPem, toPem } from "./der.ts";
import { createAuthority, expiryMs, issueCertificate, parseCertificateRequest, signRequest } from "./x509.ts";

const dir = mkdtempSync(join(tmpdir(), "underway-x509-"));
afterAll(() => rmSync(dir, { recursive: true }));

const validity = { notBeforeMs: Date.UTC(2020, 0, 1), notAfterMs: Date.UTC(2090, 0, 1) };
const authority = createAuthority("test-ca", validity);
writeFileSync(join(dir, "ca.crt"), authority.cert);

const openssl = (args: string, input?: string) =>
  execFileSync("openssl", args.split(" "), { cwd: dir, input, encoding: "utf8", stdio: "pipe" });
const verify = (cert: string, purpose: string) =>
  openssl(`verify -x509_strict -CAfile ca.crt -purpose ${purpose}`, cert);
const newRequest = (options: string) => openssl(`req -new -nodes -keyout key -subj /O=a/O=b/CN=zoë -utf8 ${options}`);

test("OpenSSL accepts a certificate for its usages and names, and for no others", () => {
  const identity = { commonName: "server", dnsNames: ["localhost"], ipAddresses: ["10.0.0.1"] };
  const { cert } = issueCertificate(authority, identity, ["server auth"], validity);
  expect(verify(cert, "sslserver")).toContain("OK");
  expect(() => verify(cert, "sslclient")).toThrow(/purpose/);
  expect(new X509Certificate(cert).subjectAltName).toBe("DNS:localhost, IP Address:10.0.0.1");
  expect(expiryMs(cert)).toBe(validity.notAfterMs);
});

test.each([
  "-newkey rsa:2048",
  "-newkey rsa:2048 -sha384 -sigopt rsa_padding_mode:pss",
  "-newkey ec -pkeyopt ec_paramgen_curve:P-384 -sha512",
  "-newkey ed25519",
])("a request made with %s is read and signed, and never becomes a CA", (options) => {
  const names = "subjectAltName=DNS:a.example,IP:10.0.0.2,IP:fd00::1,email:z@a.example,URI:spiffe://a/b";
  const request = parseCertificateRequest(newRequest(`${options} -addext ${names} -addext basicConstraints=CA:TRUE`));
  expect(request).toMatchObject({
    commonName: "zoë",
    organizations: ["a", "b"],
    dnsNames: ["a.example"],
    ipAddresses: ["10.0.0.2", "fd00::1"],
    emailAddresses: ["z@a.example"],
    uris: ["spiffe://a/b"],
  });
  const cert = signRequest(authority, request, ["digital signature", "client auth"], validity);
  expect(verify(cert, "sslclient")).toContain("OK");
  expect(new X509Certificate(cert)).toMatchObject({ subject: "O=a\nO=b\nCN=zoë", ca: false });
});

test("a request that was changed after signing, or cut short, is refused", () => {
  const { label, bytes } = fromPem(newRequest("-newkey ed25519"))!;
  fc.assert(
    fc.property(fc.nat(bytes.length - 80), fc.integer({ min: 1, max: 255 }), (at, flip) => {
      const changed = Buffer.from(bytes);
      changed[at] ^= flip;
      expect(() => parseCertificateRequest(toPem(label, changed))).toThrow(/./);
      expect(() => parseCertificateRequest(toPem(label, bytes.subarray(0, at)))).toThrow(/asn1/);
    }),
    { seed: 1 },
  );
  expect(() => parseCertificateRequest(authority.cert)).toThrow("PEM block type must be CERTIFICATE REQUEST");
});
