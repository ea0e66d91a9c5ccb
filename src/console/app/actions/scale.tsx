import { type ReactNode, useState } from "react";
import type { KubeObject, Resource } from "../../../model/object.ts";
import { client } from "../api/transport.ts";
import { FormDialog } from "../parts/dialog.tsx";
import { Field } from "../parts/form.tsx";
import type { Workload } from "../workloads.ts";

export function scale(kind: Resource, { metadata }: KubeObject, replicas: number): Promise<unknown> {
  return client.patch(kind, metadata, { spec: { replicas } }, { subresource: "scale" });
}

export function Scale({ kind, object }: { kind: Resource; object: Workload }): ReactNode {
  const [replicas, setReplicas] = useState(String(object.spec?.replicas ?? ""));
  return (
    <FormDialog title={`Scale ${object.metadata.name}`} verb="Scale" work={() => scale(kind, object, Number(replicas))}>
      <Field label="Replicas" type="number" min={0} isRequired value={replicas} onChange={setReplicas} />
    </FormDialog>
  );
}
