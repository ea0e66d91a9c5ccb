import { timestamp } from "../../model/clock.ts";
import { Secret } from "../../model/generated/core-v1.ts";
import { keyOf } from "../../model/object.ts";
import { DEFAULT_CERTIFICATE } from "../../model/routes.ts";
import { expiryMs } from "../../model/x509.ts";
import { by, first } from "../lists.ts";
import { credentialIn, DAY_MS } from "../route/issuing.ts";
import type { Rule } from "./controller.ts";

const NOTICE_MS = 30 * DAY_MS;

/** By role, the certificates that the server keeps outside the API, as they are now. */
export type OwnCertificates = () => Readonly<Record<string, { readonly cert: string }>>;

export function certificateExpiring(own: OwnCertificates = () => ({})): Rule {
  return {
    name: "CertificateExpiring",
    severity: "warning",
    evaluate(world) {
      const known = Object.entries(own()).map(([role, { cert }]) => ({
        what: `The cluster's certificate for ${role}`,
        remedy: "Stopping and starting the cluster renews it",
        atMs: expiryMs(cert),
      }));
      const router = credentialIn(world.get(Secret, DEFAULT_CERTIFICATE));
      if (router) {
        const what = `The router's certificate in Secret ${keyOf(DEFAULT_CERTIFICATE)}`;
        known.push({ what, remedy: "Replace it, or delete it to get the cluster's own", atMs: expiryMs(router.cert) });
      }
      const next = first(
        known,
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
  };
}
