// A namespace that stays Terminating: for what is left in it, or for an API that cannot say whether anything is.
import { type AnyCondition, findCondition } from "../../../model/conditions.ts";
import { APIService } from "../../../model/generated/apiregistration-v1.ts";
import type { Namespace } from "../../../model/generated/core-v1.ts";
import { isBeingDeleted, referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { firstCondition } from "../../conditions.ts";
import { citeCondition, citeField } from "../../evidence.ts";
import type { Inquiry, Trouble } from "../../trouble.ts";
import { ageMs, msOf, notCaptured, settling, someOf, WILL_NOT_HELP } from "../../wording.ts";
import { explainPublishedWait } from "../published.ts";
import { removeApi } from "../traffic/extensions.ts";
import { explainFinalizers } from "./finalizers.ts";

const EMPTYING_MS = 60_000;

export function explainNamespace(namespace: Namespace, inquiry: Inquiry): Trouble {
  const { snapshot, troubleOf } = inquiry;
  const { name, deletionTimestamp } = namespace.metadata;
  const discovery = firstCondition(namespace, "NamespaceDeletionDiscoveryFailure=True");
  const remaining = firstCondition(namespace, "NamespaceContentRemaining=True");
  const failure = firstCondition(namespace, "NamespaceDeletionContentFailure=True");
  const left = snapshot.everything(name).filter(isBeingDeleted);
  const because = [
    ...left.flatMap((object) => troubleOf(object) ?? []),
    ...(discovery ? explainDiscovery(discovery, inquiry) : []),
  ];
  const link = {
    about: referenceTo(namespace),
    reason: "NamespaceTerminating",
    says:
      discovery && left.length === 0
        ? "stays Terminating until every API can be asked whether anything is left in it"
        : "stays Terminating until it is empty",
    evidence: [discovery ?? remaining ?? failure ?? []].flat().map((each) => citeCondition(namespace, each)),
    sinceMs: msOf(deletionTimestamp),
  };
  if (because.length > 0) return { ...link, because };
  if (ageMs(deletionTimestamp, snapshot) < EMPTYING_MS) return settling(namespace, "Deleting", "is being emptied");
  if (failure) {
    const says = "stays Terminating, because the API server refuses or fails to delete what is in it";
    return {
      ...link,
      reason: "ContentNotDeleted",
      says,
      evidence: [citeCondition(namespace, failure)],
      waiting: WILL_NOT_HELP,
    };
  }
  const kinds = [...(remaining?.message ?? "").matchAll(/([\w.-]+?)\.? has \d+/g)].map(([, kind = ""]) => kind);
  if (kinds.length > 0)
    return {
      ...link,
      because: [notCaptured(link.about, `holds ${someOf(kinds)} that were not captured`, kinds.join(), name)],
    };
  return (
    explainFinalizers(namespace, inquiry) ??
    explainPublishedWait(namespace, snapshot) ?? {
      ...link,
      reason: "ControllerSilent",
      says: "stays Terminating, and the namespace controller has not said why",
      evidence: [citeField(namespace, "spec.finalizers", namespace.spec?.finalizers)],
      collect: ["kubectl get leases -n kube-system -o yaml"],
      shared: "controllers",
    }
  );
}

function explainDiscovery({ message = "" }: AnyCondition, { snapshot, troubleOf }: Inquiry): Trouble[] {
  const names = [...message.matchAll(/([\w.-]+)\/(v\w+): /g)].map(([, group, version]) => `${version}.${group}`);
  return [...new Set(names)].map((name) => {
    const about = { apiVersion: "apiregistration.k8s.io/v1", kind: "APIService", name };
    const service = snapshot.get(APIService, about);
    const available = findCondition(service?.status?.conditions, "Available");
    if (service && available?.status === "True") return settling(service, "Recovered", "is available again");
    return (
      (service && troubleOf(service)) ?? {
        about,
        reason: "APIServiceDown",
        says: "does not answer",
        evidence: service && available ? [citeCondition(service, available)] : [],
        waiting: WILL_NOT_HELP,
        fixes: [
          {
            summary: "See which Service is behind it, and bring that back",
            command: shell`kubectl get apiservice ${name}`,
            risk: "none",
          },
          removeApi(name),
        ],
      }
    );
  });
}
