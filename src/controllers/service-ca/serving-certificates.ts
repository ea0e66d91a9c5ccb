import { X509Certificate } from "node:crypto";
import { Secret, Service } from "../../model/generated/core-v1.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { awaiting } from "../../reconcile/wait.ts";
import { keepIssued } from "../route/issuing.ts";
import { authorityIn, NO_AUTHORITY } from "./authority.ts";

const PREFIXES = ["service.beta.openshift.io", "service.alpha.openshift.io"];

/** An annotation in its current form, or else in its first. */
export function annotationOf({ metadata }: { metadata: Service["metadata"] }, name: string): string | undefined {
  return PREFIXES.map((prefix) => metadata.annotations?.[`${prefix}/${name}`]).find(Boolean);
}

function inBothForms(name: string, value: string): Record<string, string> {
  return Object.fromEntries(PREFIXES.map((prefix) => [`${prefix}/${name}`, value]));
}

function namesOf({ metadata: { name, namespace }, spec }: Service, clusterDomain: string): string[] {
  const own = [`${name}.${namespace}.svc`, `${name}.${namespace}.svc.${clusterDomain}`];
  return spec?.clusterIP === "None" ? [...own, ...own.map((each) => `*.${each}`)] : own;
}

/** Keeps a certificate for each Service that asks, in the Secret that it names. */
export function servingCertificateController(clusterDomain: string): Controller<Service> {
  return {
    name: "service-serving-cert-controller",
    resource: Service,
    waitCondition: "ServingCertificateWaiting",
    selects: (service) => !isBeingDeleted(service) && !!annotationOf(service, "serving-cert-secret-name"),

    decide(service, world) {
      const authority = authorityIn(world);
      if (!authority) return { wait: NO_AUTHORITY };
      const { namespace, name, uid } = service.metadata;
      const key = { namespace, name: annotationOf(service, "serving-cert-secret-name") ?? "" };
      const secret = world.get(Secret, key);
      if (secret && annotationOf(secret, "originating-service-name") !== name) {
        const message = `Secret ${key.name} was not made for this Service; delete it, or name another`;
        return { wait: { reason: "SecretTaken", message, on: [awaiting(Secret, key)] } };
      }
      const metadata = {
        ...key,
        annotations: {
          ...inBothForms("originating-service-name", name),
          ...inBothForms("originating-service-uid", uid),
        },
        ownerReferences: [{ apiVersion: "v1", kind: "Service", name, uid }],
      };
      // What an earlier Service of this name left is about to be collected, unless it changes hands.
      const isStale = annotationOf(secret ?? service, "originating-service-uid") !== uid;
      const order = { authority, dnsNames: namesOf(service, clusterDomain), metadata, isStale };
      const decision = keepIssued(order, secret, world.nowMs);
      const signer = new X509Certificate(authority.cert).subject.replace("CN=", "");
      if (decision.actions || annotationOf(service, "serving-cert-signed-by") === signer) return decision;
      const annotations = inBothForms("serving-cert-signed-by", signer);
      return { ...decision, actions: [patch(Service, service, { metadata: { annotations } })] };
    },
  };
}
