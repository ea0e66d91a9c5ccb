// Nodes that share a hostname label count as one place to the scheduler.
import { DaemonSet } from "../../../model/generated/apps-v1.ts";
import { Node } from "../../../model/generated/core-v1.ts";
import { byHostname, HOSTNAME_LABEL } from "../../../model/hostnames.ts";
import { referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { citeField, citeJournal } from "../../evidence.ts";
import type { Cause, Fix, Inquiry, Trouble } from "../../trouble.ts";
import { count, target, WILL_NOT_HELP } from "../../wording.ts";

const HOSTNAME_FILE = "/etc/hostname";

export function explainSharedHostname(node: Node, { snapshot }: Inquiry): Trouble | undefined {
  const [label = ""] = byHostname(node);
  const twins = snapshot.lookup(Node, byHostname, label);
  const first = twins.find(({ metadata }) => metadata.name !== label);
  if (twins.length < 2 || !first) return undefined;
  const { name } = first.metadata;
  const relabel: Fix = {
    summary: "Give each of those nodes its own label again",
    command: shell`kubectl label node ${name} --overwrite ${HOSTNAME_LABEL}=${name}`,
    risk: "low",
    caution: "a kubelet undoes it at its next start, unless the host has its name back",
  };
  const logged = snapshot.capture.journal.find(({ topic }) => topic === "hostname");
  const link = {
    about: referenceTo(first),
    reason: "HostnameLabelShared",
    says: `is one of ${count(twins.length, "node")} with the hostname label ${label}, which therefore count as one place`,
    evidence: [citeField(first, `metadata.labels[${HOSTNAME_LABEL}]`, label), ...(logged ? [citeJournal(logged)] : [])],
    fixes: [relabel],
  };
  const because = snapshot.list(DaemonSet).flatMap(untypedMountOf);
  return because.length > 0 ? { ...link, because } : { ...link, waiting: WILL_NOT_HELP, shared: label };
}

function untypedMountOf(set: DaemonSet): Cause[] {
  const volume = set.spec.template.spec?.volumes?.find(
    ({ hostPath }) => hostPath?.path === HOSTNAME_FILE && !hostPath.type,
  );
  if (!volume) return [];
  const patch = { spec: { template: { spec: { volumes: [{ name: volume.name, hostPath: { type: "File" } }] } } } };
  const about = referenceTo(set);
  return [
    {
      about,
      reason: "UntypedHostnameMount",
      says: `mounts ${HOSTNAME_FILE} with no type. Where the file is missing, a runtime makes a directory there, and the host comes back from its next reboot without its name`,
      evidence: [citeField(set, `spec.template.spec.volumes[${volume.name}].hostPath`, volume.hostPath)],
      waiting: WILL_NOT_HELP,
      fixes: [
        {
          summary: `Give the mount a type, then remove the directory ${HOSTNAME_FILE} on each node and restart it`,
          command: shell`kubectl patch ${target(about)} -p ${JSON.stringify(patch)}`,
          risk: "low",
          caution: "its pods wait on nodes that lack the file",
        },
      ],
    },
  ];
}
