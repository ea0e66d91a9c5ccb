import { DAY_MS, timestamp } from "../../model/clock.ts";
import { Secret } from "../../model/generated/core-v1.ts";
import { keyOf } from "../../model/object.ts";
import { gauge } from "../../model/prometheus.ts";
import { DEFAULT_CERTIFICATE } from "../../model/routes.ts";
import { expiryMs } from "../../model/x509.ts";
import type { World } from "../../reconcile/world.ts";
import { by, first } from "../lists.ts";
import { credentialIn } from "../route/issuing.ts";
import type { Rule } from "./controller.ts";

const NOTICE_MS = 30 * DAY_MS;

/** By role, the certificates that the server keeps outside the API, as they are now. */
export type OwnCertificates = () => Readonly<Record<string, { readonly cert: string }>>;

interface Expiring {
  readonly role: string;
  readonly what: string;
  readonly remedy: string;
  readonly atMs: number;
}

export function certificateExpiring(own: OwnCertificates = () => ({})): Rule {
  return {
    name: "CertificateExpiring",
    severity: "warning",
    evaluate(world) {
      const next = first(
        certificatesIn(world, own),
        by(({ atMs }) => atMs),
      );
      if (!next) return {};
      if (next.atMs - NOTICE_MS > world.nowMs) return { revisitAtMs: next.atMs - NOTICE_MS };
      // A renewal outside the API wakes nothing.
      const revisitAtMs = world.nowMs + DAY_MS;
      return {
        firing: { message: `${next.what} is valid until ${timestamp(next.atMs)}. ${next.remedy}` },
        revisitAtMs,
      };
    },
    measure(world) {
      const samples = certificatesIn(world, own).map(({ role, atMs }) => ({
        labels: { certificate: role },
        value: (atMs - world.nowMs) / 1000,
      }));
      return gauge("underway_certificate_ttl_seconds", "The time until a certificate expires.", samples);
    },
  };
}

function certificatesIn(world: World, own: OwnCertificates): Expiring[] {
  const known = Object.entries(own()).map(([role, { cert }]) => ({
    role,
    what: `The cluster's certificate for ${role}`,
    remedy: "Stopping and starting the cluster renews it",
    atMs: expiryMs(cert),
  }));
  const router = credentialIn(world.get(Secret, DEFAULT_CERTIFICATE));
  if (router) {
    const role = keyOf(DEFAULT_CERTIFICATE);
    const [what, remedy] = [
      `The router's certificate in Secret ${role}`,
      "Replace it, or delete it to get the cluster's own",
    ];
    known.push({ role, what, remedy, atMs: expiryMs(router.cert) });
  }
  return known;
}
