// Any one object: why it is stuck or gone, if it is, and its tabs.
import { lazy, type ReactNode, Suspense } from "react";
import type { ServedResource } from "../../../../client/discovery.ts";
import { CONFIG_NAME, phaseOf } from "../../../../model/build-configs.ts";
import { Node, Pod } from "../../../../model/generated/core-v1.ts";
import { Build, BuildConfig } from "../../../../model/generated/openshift-build-v1.ts";
import { apiVersionOf, isBeingDeleted, isKind, type KubeObject, qualifiedName } from "../../../../model/object.ts";
import { formatSelector } from "../../../../model/selectors.ts";
import { actionsOn } from "../../actions/index.tsx";
import { pluralTitle } from "../../api/kinds.ts";
import { useLive } from "../../api/live.ts";
import { KindBadge, Link } from "../../parts/link.tsx";
import { ActionMenu, perform } from "../../parts/menu.tsx";
import { PageFrame } from "../../parts/page.tsx";
import { Empty, Loading, standIn } from "../../parts/states.tsx";
import { Status } from "../../parts/status.tsx";
import { Button, Tab, Tabs } from "../../patternfly.ts";
import { navigate } from "../../shell/place.ts";
import { useWhy } from "../../why/answers.ts";
import { Findings } from "../../why/finding.tsx";
import { podState, selectorOf, templateOf } from "../../workloads.ts";
import { EventTable } from "../events.tsx";
import { ObjectTable } from "../list.tsx";
import { nodeState } from "../overview/usage.tsx";
import { BuildLog, PodLog } from "./logs.tsx";
import { Summary } from "./summary.tsx";
import { Timeline } from "./timeline.tsx";
import { YamlTab } from "./yaml.tsx";

const Terminal = lazy(async () => ({ default: (await import("./terminal.tsx")).PodTerminal }));

interface DetailsProps {
  readonly kind: ServedResource;
  readonly namespace?: string;
  readonly name: string;
  readonly tab?: string;
}

/** By title, whose lower case is in the address. */
function tabsOf(object: KubeObject, kind: ServedResource): Record<string, ReactNode> {
  const { namespace, name, uid } = object.metadata;
  const selector = (templateOf(object) || kind.kind === "Service") && selectorOf(object);
  const pods = isKind(object, Node)
    ? { fieldSelector: `spec.nodeName=${name}` }
    : selector && { namespace, labelSelector: formatSelector(selector) };
  // Events name a Node without its UID.
  const fieldSelector = isKind(object, Node)
    ? `involvedObject.kind=Node,involvedObject.name=${name}`
    : `involvedObject.uid=${uid}`;
  return {
    Details: <Summary kind={kind} object={object} />,
    ...(isKind(object, Pod) && {
      Logs: <PodLog pod={object} />,
      Terminal: <Terminal pod={object} />,
      Timeline: <Timeline pod={object} />,
    }),
    ...(isKind(object, Build) && { Logs: <BuildLog build={object} /> }),
    ...(isKind(object, BuildConfig) && {
      Builds: (
        <ObjectTable kind={Build} selection={{ namespace, labelSelector: `${CONFIG_NAME}=${name.slice(0, 63)}` }} />
      ),
    }),
    ...(pods && { Pods: <ObjectTable kind={Pod} selection={pods} /> }),
    Events: <EventTable selection={{ namespace: namespace ?? "default", fieldSelector }} />,
    YAML: <YamlTab kind={kind} object={object} />,
  };
}

function stateOf(object: KubeObject): string | undefined {
  if (isBeingDeleted(object)) return "Terminating";
  if (isKind(object, Pod)) return podState(object);
  if (isKind(object, Node)) return nodeState(object);
  return isKind(object, Build) ? phaseOf(object) : undefined;
}

export function Details({ kind, namespace, name, tab = "details" }: DetailsProps): ReactNode {
  const listed = useLive(kind, { namespace, name });
  const [object] = listed.items;
  const { findings } = useWhy([{ object: { apiVersion: apiVersionOf(kind), kind: kind.kind, namespace, name } }]);
  const list = { project: namespace, page: qualifiedName(kind) };
  const lead = (
    <>
      <Link to={list}>{pluralTitle(kind)}</Link>
      {namespace && ` in ${namespace}`}
    </>
  );
  const frame = { title: name, badge: <KindBadge kind={kind.kind} />, lead };
  if (!object) {
    const deletions = findings.filter(({ verdict }) => verdict === "deleted");
    const absent = standIn(listed) ?? <Empty title={`There is no such ${kind.kind}`} />;
    return <PageFrame {...frame}>{deletions.length > 0 ? <Findings findings={deletions} /> : absent}</PageFrame>;
  }

  const tabs = Object.entries(tabsOf(object, kind)).map(([title, content]) => ({
    key: title.toLowerCase(),
    title,
    content,
  }));
  const shown = tabs.find(({ key }) => key === tab) ?? tabs[0];
  const state = stateOf(object);
  const actions = actionsOn(object);
  const [usual] = actions.filter(({ isDanger }) => !isDanger);
  return (
    <PageFrame
      {...frame}
      status={state && <Status word={state} />}
      actions={
        <>
          {usual && (
            <Button variant="secondary" onClick={() => perform(usual)}>
              {usual.label}
            </Button>
          )}
          <ActionMenu label="Actions" actions={actions} />
        </>
      }
    >
      <Findings findings={findings} areClosed={shown !== tabs[0]} />
      <Tabs
        aria-label="Views"
        activeKey={shown?.key}
        onSelect={(_event, key) => key !== tab && navigate({ ...list, name, tab: String(key) })}
      >
        {tabs.map(({ key, title }) => (
          <Tab key={key} eventKey={key} title={title} tabContentId="tab-content" />
        ))}
      </Tabs>
      <div key={`${object.metadata.uid} ${shown?.key}`} id="tab-content" role="tabpanel" aria-label={shown?.title}>
        <Suspense fallback={<Loading />}>{shown?.content}</Suspense>
      </div>
    </PageFrame>
  );
}
