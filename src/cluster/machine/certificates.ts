// Asking the server for a node's certificates, and doing so again before they expire.
import { X509Certificate } from "node:crypto";
import type { Client } from "../../client/client.ts";
import { backOffMs, type Clock, sleep } from "../../model/clock.ts";
import { findCondition } from "../../model/conditions.ts";
import { CertificateSigningRequest } from "../../model/generated/certificates-v1.ts";
import { MACHINE, servingName } from "../../model/joining.ts";
import { type Log, messageOf } from "../../model/log.ts";
import { NODE_CLIENT_SIGNER, NODE_SERVING_SIGNER } from "../../model/signers.ts";
import { createRequest, expiryMs, type Usage } from "../../model/x509.ts";
import type { Certificates } from "./membership.ts";

const ANSWER_MS = 60_000;
/** Timers stand still while a machine sleeps, and its clock may be set. */
const LONGEST_SLEEP_MS = 600_000;
const LONGEST_RETRY_MS = 60_000;

export interface Applicant {
  readonly name: string;
  readonly key: string;
  /** Which machine this is, for people. */
  readonly machine: string;
}

/** The server's answer is no, and asking again would not change it. */
export class Refusal extends Error {}

export async function requestCertificates(client: Client, applicant: Applicant): Promise<Certificates> {
  return {
    clientCert: await request(client, applicant, NODE_CLIENT_SIGNER, "client auth", []),
    servingCert: await request(client, applicant, NODE_SERVING_SIGNER, "server auth", [servingName(applicant.name)]),
  };
}

async function request(
  client: Client,
  { name, key, machine }: Applicant,
  signerName: string,
  usage: Usage,
  dnsNames: string[],
): Promise<string> {
  const signal = AbortSignal.timeout(ANSWER_MS);
  const pem = createRequest({ commonName: `system:node:${name}`, organizations: ["system:nodes"], dnsNames }, key);
  const { metadata } = await client.create(
    CertificateSigningRequest,
    {
      metadata: { generateName: "node-", annotations: { [MACHINE]: machine } },
      spec: { signerName, usages: ["digital signature", usage], request: Buffer.from(pem).toString("base64") },
    },
    { signal },
  );
  const selection = { fieldSelector: `metadata.name=${metadata.name}`, signal };
  for await (const { object } of client.watch(CertificateSigningRequest, selection)) {
    const { conditions, certificate } = object.status ?? {};
    const refusal = findCondition(conditions, "Denied") ?? findCondition(conditions, "Failed");
    if (refusal) throw new Refusal(refusal.message ?? `The signing request ${metadata.name} was denied.`);
    if (certificate) return Buffer.from(certificate, "base64").toString();
  }
  throw new Error(`the signing request ${metadata.name} was not answered`);
}

/** When two thirds of the life of either have passed. */
function renewalMs({ clientCert, servingCert }: Certificates): number {
  const dueMs = (cert: string): number => (Date.parse(new X509Certificate(cert).validFrom) + 2 * expiryMs(cert)) / 3;
  return Math.min(dueMs(clientCert), dueMs(servingCert));
}

export interface Renewal {
  readonly applicant: Applicant;
  current(): Certificates;
  /** A new client, with the current certificate. */
  connect(): Client;
  renewed(certificates: Certificates): void;
  readonly clock: Clock;
  readonly log: Log;
  readonly signal: AbortSignal;
}

export async function keepCertificates(renewal: Renewal): Promise<void> {
  const { applicant, clock, log, signal } = renewal;
  for (let failures = 0; !signal.aborted;) {
    const waitMs = renewalMs(renewal.current()) - clock.nowMs();
    if (waitMs > 0) {
      await sleep(clock, Math.min(waitMs, LONGEST_SLEEP_MS), signal);
      continue;
    }
    const client = renewal.connect();
    let pauseMs = LONGEST_RETRY_MS;
    try {
      renewal.renewed(await requestCertificates(client, applicant));
      log.info("the node's certificates were renewed");
      failures = 0;
    } catch (error) {
      if (++failures % 60 === 1) log.warn("cannot renew the node's certificates", { error: messageOf(error) });
      if (!(error instanceof Refusal)) pauseMs = backOffMs(failures, 200, 5000);
    }
    client.close();
    // Also after a success: a clock that is far ahead finds new certificates due at once.
    await sleep(clock, pauseMs, signal);
  }
}
