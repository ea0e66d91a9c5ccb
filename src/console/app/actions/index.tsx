// What can be done to an object, the most usual first. Whether the user may is the API's to say.
import type { ReactNode } from "react";
import { isBuildFinished } from "../../../model/build-configs.ts";
import { Node, Service } from "../../../model/generated/core-v1.ts";
import { Build, BuildConfig } from "../../../model/generated/openshift-build-v1.ts";
import { isIdled } from "../../../model/idling.ts";
import { isKind, type KubeObject, qualifiedName, referenceTo } from "../../../model/object.ts";
import { kindOf } from "../api/kinds.ts";
import { client } from "../api/transport.ts";
import { dialog } from "../parts/dialog.tsx";
import type { Action } from "../parts/menu.tsx";
import { navigate, placeOf } from "../shell/place.ts";
import { Delete } from "./delete.tsx";
import { cordon, Drain } from "./drain.tsx";
import { Idle, IDLING_KINDS } from "./idle.tsx";
import { hasRevisions, RollBack } from "./roll-back.tsx";
import { Scale } from "./scale.tsx";

export function actionsOn(object: KubeObject): Action[] {
  const kind = kindOf(object);
  if (!kind) return [];
  const asking = (label: string, form: ReactNode): Action => ({ label, run: () => dialog.set(form) });
  const canIdle = isKind(object, Service)
    ? !isIdled(object)
    : IDLING_KINDS.some((each) => qualifiedName(each) === qualifiedName(kind));
  const subject = { kind, object };
  return [
    kind.subresources.includes("scale") && asking("Scale", <Scale {...subject} />),
    hasRevisions(kind) && asking("Roll back", <RollBack {...subject} />),
    canIdle && asking("Idle", <Idle object={object} />),
    isKind(object, BuildConfig) && { label: "Start build", run: () => requestBuild(object, "instantiate") },
    isKind(object, Build) &&
      (isBuildFinished(object)
        ? { label: "Build again", run: () => requestBuild(object, "clone") }
        : { label: "Cancel build", run: () => client.patch(Build, object.metadata, { status: { cancelled: true } }) }),
    isKind(object, Node) && asking("Drain", <Drain node={object} />),
    isKind(object, Node) && {
      label: object.spec?.unschedulable ? "Uncordon" : "Cordon",
      run: () => cordon(object, !object.spec?.unschedulable),
    },
    kind.verbs.includes("delete") && { ...asking("Delete", <Delete {...subject} />), isDanger: true },
  ].filter((action) => action !== false);
}

/** Leads to the new build's log. */
async function requestBuild({ apiVersion, metadata }: KubeObject, way: "instantiate" | "clone"): Promise<void> {
  const triggeredBy = [{ message: "Manually triggered" }];
  const request = { apiVersion, kind: "BuildRequest", metadata: { name: metadata.name }, triggeredBy };
  const build = await client.post<Build>(way === "clone" ? Build : BuildConfig, metadata, way, request);
  navigate(placeOf(referenceTo(build), "logs"));
}
