import type { ReactNode } from "react";
import type { ServedResource } from "../../../../client/discovery.ts";
import type { AnyCondition } from "../../../../model/conditions.ts";
import { ConfigMap, type ContainerStatus, Node, Pod } from "../../../../model/generated/core-v1.ts";
import { Route } from "../../../../model/generated/openshift-route-v1.ts";
import { isJsonObject } from "../../../../model/json.ts";
import { isKind, type KubeObject } from "../../../../model/object.ts";
import { useRows } from "../../api/live.ts";
import { ObjectLink, OutsideLink, urlOf } from "../../parts/link.tsx";
import { Facts, Section, SmallTable } from "../../parts/page.tsx";
import { Age, Status } from "../../parts/status.tsx";
import { Label } from "../../patternfly.ts";
import { templateOf } from "../../workloads.ts";
import { cellText } from "../list.tsx";

/** It repeats the object, a Secret's values included. */
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

export function Summary({ kind, object }: { kind: ServedResource; object: KubeObject }): ReactNode {
  const {
    namespace,
    name,
    creationTimestamp,
    labels = {},
    annotations = {},
    ownerReferences,
    finalizers,
  } = object.metadata;
  const { items, columns = [] } = useRows(kind, { namespace, name });
  const cells = columns
    .map(({ name: title }, index): [string, string] => [title, cellText(items[0]?.cells[index])])
    .filter(([title]) => !["Name", "Age", "Created At", "Node", "Containers", "Images", "Labels"].includes(title));
  const url = isKind(object, Route) && urlOf(object);
  const node = isKind(object, Pod) && object.spec.nodeName;
  const notes = Object.entries(annotations).filter(([key]) => key !== LAST_APPLIED);
  const chips = Object.entries(labels).map(([key, value]) => (
    <Label key={key} isCompact>
      {key}={value}
    </Label>
  ));
  return (
    <>
      <div className="halves">
        <Facts
          facts={[
            [
              "Address",
              url && (
                <OutsideLink key="url" href={url}>
                  {url}
                </OutsideLink>
              ),
            ],
            ...cells,
            ["Node", node && <ObjectLink key="node" to={{ apiVersion: "v1", kind: Node.kind, name: node }} />],
          ]}
        />
        <Facts
          facts={[
            ["Created", <Age key="age" since={creationTimestamp} suffix=" ago" />],
            ["Owners", ownerReferences?.map((owner) => <ObjectLink key={owner.uid} to={{ ...owner, namespace }} />)],
            ["Finalizers", finalizers?.join(", ")],
            ["Labels", chips.length > 0 && chips],
          ]}
        />
      </div>
      <Containers object={object} />
      <Conditions object={object} />
      {isKind(object, ConfigMap) && <Texts title="Data" texts={Object.entries(object.data ?? {})} />}
      <Texts title="Annotations" texts={notes} />
    </>
  );
}

function Texts({ title, texts }: { title: string; texts: readonly [string, string][] }): ReactNode {
  if (texts.length === 0) return undefined;
  return (
    <Section title={title}>
      <SmallTable heads={["Key", "Value"]} rows={texts.map(([key, text]) => [key, <pre key={key}>{text}</pre>])} />
    </Section>
  );
}

function stateWord({ state }: ContainerStatus): string {
  return state?.running ? "Running" : (state?.waiting?.reason ?? state?.terminated?.reason ?? "Waiting");
}

function Containers({ object }: { object: KubeObject }): ReactNode {
  const { initContainers = [], containers } = templateOf(object)?.spec ?? {};
  // A custom kind may mean anything by these names.
  if (!Array.isArray(containers) || !Array.isArray(initContainers)) return undefined;
  const isPod = isKind(object, Pod);
  const statuses = isPod ? [object.status?.initContainerStatuses, object.status?.containerStatuses].flat() : [];
  const rows = [...initContainers, ...containers].map(({ name, image, ports }, index) => {
    const status = statuses.find((each) => each?.name === name);
    return [
      index < initContainers.length ? `${name} (init)` : name,
      ...(isPod ? [status && <Status key="state" word={stateWord(status)} />, status?.restartCount] : []),
      ports?.map(({ containerPort }) => containerPort).join(", "),
      <code key="image">{image}</code>,
    ];
  });
  return (
    <Section title="Containers">
      <SmallTable heads={["Name", ...(isPod ? ["State", "Restarts"] : []), "Ports", "Image"]} rows={rows} />
    </Section>
  );
}

function Conditions({ object }: { object: KubeObject & { status?: { conditions?: unknown } } }): ReactNode {
  const found = object.status?.conditions;
  const conditions = Array.isArray(found) ? (found.filter(isJsonObject) as unknown as AnyCondition[]) : [];
  if (conditions.length === 0) return undefined;
  const rows = conditions.map(({ type, status, lastTransitionTime, reason, message }) => [
    cellText(type),
    cellText(status),
    <Age key="age" since={cellText(lastTransitionTime)} />,
    cellText(reason),
    cellText(message),
  ]);
  return (
    <Section title="Conditions">
      <SmallTable heads={["Type", "Status", "For", "Reason", "Message"]} rows={rows} />
    </Section>
  );
}
