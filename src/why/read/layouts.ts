// What a file of a dump holds, told from the end of its path, so that a dump may lie at any depth.
import type { ContainerLog } from "../capture.ts";
import { builtInType, type TypeName } from "./versions.ts";

export interface ObjectsRole {
  readonly holds: "objects";
  /** For items that do not say. */
  readonly type?: TypeName;
  /** Set where the layout's tool writes every object of a kind to this file. */
  readonly whole?: { readonly namespace?: string; readonly ifBeside?: string };
  /** The `namespace/name` of the pod that the file repeats. */
  readonly copyOfPod?: string;
  /** The folder of a must-gather that has a file for each object of this kind. */
  readonly oneOfAllIn?: string;
}

export type Role =
  | ObjectsRole
  | { readonly holds: "log"; readonly of: Omit<ContainerLog, "lastLines"> }
  | { readonly holds: "journal"; readonly node?: string }
  | { readonly holds: "audit" | "timestamp" | "version" | "anything" };

type Names = Readonly<Record<string, string | undefined>>;

const SHORT_NAMES = new Map([
  ["pvs", "persistentvolumes"],
  ["pvcs", "persistentvolumeclaims"],
  ["pdbs", "poddisruptionbudgets"],
  ["version", "clusterversion"],
]);

function typeNamed({ plural = "", group }: Names): TypeName | undefined {
  const name = SHORT_NAMES.get(plural) ?? plural.replaceAll("-", "");
  return builtInType(group === undefined ? name : `${name}.${group === "core" ? "" : group}`);
}

const some = (names: Names): ObjectsRole => ({ holds: "objects", type: typeNamed(names) });
const all = (names: Names): Role => ({ ...some(names), whole: { namespace: names.namespace } });
const log = ({ namespace = "", pod = "", container = "", previous }: Names): Role => ({
  holds: "log",
  of: { namespace, pod, container, isPrevious: previous !== undefined },
});
const journal = ({ node }: Names): Role => ({ holds: "journal", node });
const nothing = (): undefined => undefined;

/** In a pattern, `<name>` is one part of a path and `.DATA` is JSON's or YAML's ending. The first match counts. */
const LAYOUTS: readonly (readonly [string, (names: Names, before: string) => Role | undefined])[] = [
  [String.raw`(?:__MACOSX/.*|\._[^/]*)`, nothing],

  // must-gather and `oc adm inspect`
  [
    String.raw`namespaces/<namespace>/pods/<pod>/<container>/[^/]+/logs/(?:current|(?<previous>previous))(?:\.insecure)?\.log`,
    log,
  ],
  ["namespaces/[^/]+/pods/[^/]+/[^/]+/[^/]+/logs/.*", nothing],
  [
    String.raw`namespaces/<namespace>/pods/<pod>/\k<pod>.DATA`,
    ({ namespace, pod }) => ({ ...some({ plural: "pods" }), copyOfPod: `${namespace}/${pod}` }),
  ],
  ["namespaces/<namespace>/<group>/<plural>.DATA", all],
  ["cluster-scoped-resources/<group>/<plural>.DATA", all],
  [
    "cluster-scoped-resources/<group>/(?<plural>nodes|persistentvolumes|storageclasses|volumeattachments)/[^/]+.DATA",
    (names, before) => ({ ...some(names), oneOfAllIn: before }),
  ],
  ["(?:namespaces/[^/]+|cluster-scoped-resources)/<group>/<plural>/[^/]+.DATA", some],
  ["aggregated-discovery-apis?.DATA", nothing],
  ["timestamp", () => ({ holds: "timestamp" })],
  ["version", () => ({ holds: "version" })],
  [String.raw`host_service_logs/.*\.log`, journal],
  [String.raw`nodes/<node>/[^/]*(?:kubelet|journal|crio|dmesg)(?:\.log|\.txt)?`, journal],
  [
    String.raw`(?:audit_logs/[^/]+/(?![^/]*termination)[^/]*|[^/]*audit[^/]*)\.(?:log|jsonl)`,
    () => ({ holds: "audit" }),
  ],

  // Support bundles
  [String.raw`cluster-resources/pods/logs/<namespace>/<pod>/<container>(?<previous>-previous)?\.log`, log],
  [
    String.raw`cluster-resources/(?:[^/]+/)*(?:[^/]+-errors|groups|resources)\.json|cluster-resources/auth-cani-list/.*`,
    nothing,
  ],
  ["cluster-resources/custom-resources/.*.DATA", some],
  ["cluster-resources/<plural>/<namespace>.DATA", all],
  // A bundle that was asked for some namespaces lists only those.
  ["cluster-resources/(?<plural>namespaces).DATA", some],
  ["cluster-resources/<plural>.DATA", all],

  // Insights archives
  [String.raw`config/pod/<namespace>/logs/<pod>/<container>_(?:current|(?<previous>previous))\.log`, log],
  [String.raw`config/node/logs/<node>\.log`, journal],
  [String.raw`config/(?<plural>version)\.json`, some],
  [String.raw`config/(?<plural>clusteroperator)/[^/]+\.json`, some],
  [
    String.raw`config/(?:storage/)?(?<plural>pod|node|persistentvolumes|storageclasses|pdbs)/(?:[^/]+/)?[^/]+\.json`,
    some,
  ],

  // sosreports. The manifests among a host's files are not what its cluster holds.
  ["sos_commands/(?:[^/]+/)+journalctl[^/]*|var/log/(?:messages|syslog)[^/]*", journal],
  ["sos_commands/(?:kubernetes|openshift|origin|microshift)/.*", () => ({ holds: "anything" })],
  ["sosreport[^/]*/(?:etc|usr|proc|sys|run|var|sos_[a-z]+)/.*", nothing],

  // `kubectl cluster-info dump`. Only it spells replication-controllers so.
  [
    "<namespace>/(?<plural>pods|events|services|deployments|replicasets|daemonsets|replication-controllers).DATA",
    (names, before) => ({
      ...some(names),
      whole: { namespace: names.namespace, ifBeside: `${before}${names.namespace}/replication-controllers` },
    }),
  ],
  ["(?<plural>nodes).DATA", (names, before) => ({ ...some(names), whole: { ifBeside: before } })],
  [String.raw`logs\.txt`, () => ({ holds: "anything" })],

  ["<plural>.DATA", some],
  [String.raw`[^/]*(?:kubelet|journal|crio)[^/]*\.(?:log|txt)`, journal],
  [String.raw`[^/]*\.txt`, () => ({ holds: "anything" })],
];

const PATTERNS = LAYOUTS.map(([pattern, role]) => {
  const source = pattern
    .replaceAll(/(?<!\?|\\k)<(\w+)>/g, "(?<$1>[^/]+?)")
    .replace(".DATA", String.raw`\.(?:json|ya?ml)`);
  return { pattern: new RegExp(`(?<=^|/)(?:${source})$`), role };
});

/** Undefined for a file that tells `why` nothing. */
export function roleOf(path: string): Role | undefined {
  for (const { pattern, role } of PATTERNS) {
    const match = pattern.exec(path);
    if (match) return role(match.groups ?? {}, path.slice(0, match.index));
  }
  return undefined;
}
