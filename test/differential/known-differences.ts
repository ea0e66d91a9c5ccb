// The differences that remain. Each name is the first cell of a row in docs/compatibility.md.
import { equal, isJsonObject } from "../../src/model/json.ts";

const messageOf = ({ body }) => body.message ?? "";

/** The names of the fields that a part of a managed-fields entry ends in. */
function leavesOf(fields, name) {
  const children = Object.entries(fields.fieldsV1 ?? fields).filter(([key]) => key !== ".");
  return children.length === 0 ? [name] : children.flatMap(([key, child]) => leavesOf(child, key));
}

const isApply = ({ type }) => type?.includes("apply");

/** Upstream's controller manager, which is stopped here, writes the status of these. Underway's API server does so itself. */
export const STATUS_FROM_MANAGER = ["ServiceCIDR", "ValidatingAdmissionPolicy"];

const UPSTREAM_FAILURES = [
  /unable to convert unstructured object/,
  /list element types are not identical/,
  /duplicate nodePort/,
  /^strconv\.ParseUint/,
  /^\[?target\.(name|kind): /,
  /^invalid resource name/,
  /^the server hung up/,
];

const SLIPS = [
  // It names the wrong field.
  ({ aspect, at }, { kind }) =>
    aspect === "cause" && /\.service\.name(space)?$/.test(at) && kind.endsWith("WebhookConfiguration"),
  ({ aspect, at }, { upstream }) =>
    aspect === "cause" && /\.(cephfs|cephFS|downward?API)$/.test(at) && /cephFS|downwarAPI/.test(messageOf(upstream)),
  // It makes up a name.
  (_, { kind, request, upstream }) => kind === "LimitRange" && upstream.code === 201 && !request.body.metadata?.name,
  // It creates an object that is already being deleted.
  ({ at }, { request, upstream }) => upstream.code === 201 && isApply(request) && at.startsWith("metadata.deletion"),
  // It takes a token that starts with a space for an anonymous user's.
  ({ at }, { kind, request }) =>
    kind === "TokenReview" && at.startsWith("status.") && request.body.spec.token.startsWith(" "),
  // It forgets all managers if a secret has no name.
  ({ at, upstream }, exchange) =>
    at === "metadata.managedFields" && !upstream && exchange.upstream.body.secrets?.some(({ name }) => !name),
  // Or if a condition has no type.
  ({ at, upstream }, { request }) =>
    at === "metadata.managedFields" && !upstream && request.body.status?.conditions?.some(({ type }) => !type),
  // Or if a write to a custom object's status has a spec of the wrong type, which it then ignores.
  ({ at, upstream }, { step }) =>
    at === "metadata.managedFields" && !upstream && /\/status: wrong type at spec/.test(step),
  // On an update it checks, and counts as a change, the fields of devices whose feature gates are off.
  (_, { kind, request, step }) =>
    /^Resource(Claim|Slice)/.test(kind) &&
    request.method !== "POST" &&
    /tolerations|distinctAttribute|"capacity":\{"requests|\.capacity |consumesCounters|sharedCounters|taints|binding|bindsToNode|devices\[\d+\]\.(node|allNodes)/.test(
      step,
    ),
  // It renews a manager's time for an apply whose only change is to the status that it ignores.
  ({ at }, { request }) =>
    /^metadata\.managedFields\..*\.time$/.test(at) && isApply(request) && "status" in request.body,
  // It fails on a strategic patch of a map of lists, and on an apply to a custom object's unowned scale.
  (_, { upstream }) =>
    /^merging an object in json but|invalid group\/version: autoscaling\/v1$/.test(messageOf(upstream)),
];

/**
 * `matches` gets one difference (see compare.ts), and the exchange: the kind, the request and both answers. One that
 * `isLasting` shows in every later answer, and does not keep those from being compared.
 */
export const KNOWN_DIFFERENCES = [
  {
    name: "Unset times and lists",
    reason: "Go writes them as null. Here no stored value is null, and clients decode both forms alike.",
    isLasting: true,
    matches({ aspect, at, upstream, underway }, exchange) {
      if (aspect !== "object") return false;
      if (at === "metadata.continue") return upstream === "" && underway === undefined;
      if (upstream === null) return underway === undefined || equal(underway, []);
      if (!at.includes("managedFields") || underway !== undefined || !isJsonObject(upstream)) return false;
      // A writer owns the nulls too. Those of three fields can be dropped later, or hidden by the version.
      const text = JSON.stringify(exchange.upstream.body);
      return leavesOf(upstream, at.split(".").at(-1)).every(
        (leaf) =>
          ["f:sources", "f:apiGroup", "f:lastTransitionTime"].includes(leaf) ||
          text.includes(`"${leaf.slice(2)}":null`),
      );
    },
  },
  {
    name: "Status that the API server writes itself",
    reason: "It is written with the object or in process, by no manager, and its messages are our own words.",
    isLasting: true,
    matches({ at, upstream, underway }, { kind }) {
      if (STATUS_FROM_MANAGER.includes(kind))
        return /^status\.|\.f:status/.test(at) || (!underway && upstream.fieldsV1?.["f:status"] !== undefined);
      const isManager = /^metadata\.managedFields\.(kube-apiserver|api-priority-and-fairness\S+) \w+ \S+ status$/.test(
        at,
      );
      const isMessage = /^status\.conditions\[\d\]\.message$/.test(at);
      return (
        ["CustomResourceDefinition", "APIService", "FlowSchema"].includes(kind) &&
        (isMessage || (isManager && !underway))
      );
    },
  },
  {
    name: "Malformed writes",
    reason:
      "Upstream fails on them with a 500, which clients retry, or wraps a number round. They are the client's error.",
    matches({ aspect, at }, { request, upstream, underway }) {
      if (request.method === "PATCH" && /number 2147483648 into .* int32/.test(messageOf(underway))) return true;
      // A JSON patch that does not fit gets a 422 from both. Only ours says why.
      if (aspect === "cause" && at === "patch")
        return messageOf(upstream).startsWith("the server rejected our request");
      const hasFailed = upstream.code === 500 && UPSTREAM_FAILURES.some((failure) => failure.test(messageOf(upstream)));
      return hasFailed && [400, 403, 409, 422].includes(underway.code);
    },
  },
  {
    name: "An apply that leaves a field null or empty",
    reason: "Upstream turns an object that an apply empties into null, and refuses nulls that other writes drop.",
    matches: (_, { request, upstream }) =>
      isApply(request) &&
      (/must be of type \w+: "null"/.test(messageOf(upstream)) ||
        (request.body.spec?.template === null && messageOf(upstream).includes("spec.template: Required"))),
  },
  {
    name: "Dry runs",
    reason: "Upstream skips two steps of the real write, so its dry run promises what the write would not do.",
    matches: ({ at, underway }, exchange) =>
      exchange.request.path.includes("dryRun") &&
      ((at === "metadata.selfLink" && underway === undefined) ||
        /[nN]odePort: Invalid value: -?\d+: provided port is (not in the valid range|already)/.test(
          messageOf(exchange.underway),
        )),
  },
  {
    name: "An unknown API group or version",
    reason: "Upstream's router answers in plain text, from which clients make the Status that Underway sends.",
    matches: ({ underway }, { upstream }) =>
      messageOf(upstream) === "404 page not found\n" && underway === "404 NotFound",
  },
  {
    name: "Every user's rights",
    reason: "OpenShift's standard bindings add to upstream's.",
    matches: ({ at, upstream, underway }, { kind }) =>
      kind === "SelfSubjectRulesReview" && at.endsWith("Rules") && upstream.every((rule) => underway.includes(rule)),
  },
  {
    name: "Upstream's slips",
    reason: "They are bugs that no client can want.",
    matches: (difference, exchange) => SLIPS.some((matches) => matches(difference, exchange)),
  },
];
