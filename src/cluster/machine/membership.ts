// What an agent keeps about who it is and where it belongs.
import { join } from "node:path";
import type { Profile } from "../../model/profile.ts";
import { generateKey } from "../../model/x509.ts";
import type { ClusterDir } from "../directory.ts";
import { readRecord, writeRecord } from "../files.ts";

export interface Certificates {
  readonly clientCert: string;
  readonly servingCert: string;
}

export interface ClusterFacts {
  readonly profile: Profile;
  readonly clusterCidr: string;
  readonly serviceCidr: string;
  readonly clusterDomain: string;
  readonly appsDomain?: string;
}

/** Stored when the machine has joined. Its name never changes after that. */
export interface Membership extends Certificates, ClusterFacts {
  readonly name: string;
  readonly server: string;
  readonly caCert: string;
  readonly podCidr: string;
}

/** Stored in place of a membership by a node of another control plane. */
export interface Guest extends ClusterFacts, Pick<Membership, "name" | "server" | "podCidr"> {
  readonly kubeconfig: string;
}

export function readGuest(dir: ClusterDir): Guest | undefined {
  return readRecord<Guest>(join(dir.path, "guest.json"));
}

export function writeGuest(dir: ClusterDir, guest: Guest): void {
  writeRecord(join(dir.path, "guest.json"), guest);
}

const membershipFile = (dir: ClusterDir): string => join(dir.path, "membership.json");

export function readMembership(dir: ClusterDir): Membership | undefined {
  return readRecord<Membership>(membershipFile(dir));
}

export function writeMembership(dir: ClusterDir, membership: Membership): void {
  writeRecord(membershipFile(dir), membership);
}

/** The machine's private key, made once, and stored before any server hears of it. */
export function identityKey(dir: ClusterDir): string {
  const file = join(dir.path, "identity.json");
  const stored = readRecord<{ key: string }>(file);
  if (stored) return stored.key;
  if (readMembership(dir)) throw new Error(`${file} is missing; restore it from a copy, or replace the node.`);
  const key = generateKey();
  writeRecord(file, { key });
  return key;
}
