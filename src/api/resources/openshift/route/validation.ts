import type { Field } from "../../../../model/field.ts";
import type {
  RouteHTTPHeader,
  RouteSpec,
  RouteTargetReference,
  TLSConfig,
} from "../../../../model/generated/openshift-route-v1.ts";
import { dnsSubdomain } from "../../../../model/names.ts";
import { parseHeaderValue } from "../../../../model/route-options.ts";
import { between, must, optional, required, requiredChoice, type Rule, uniqueness } from "../../rules.ts";

const MOST_ALTERNATES = 3;
const MOST_HEADERS = 20;
const LONGEST_HEADER_VALUE = 16_384;
const RESERVED_HEADERS = ["strict-transport-security", "proxy", "cookie", "set-cookie"];
/** Setting these would let the two ends of a connection disagree on where a message ends. */
const FRAMING_HEADERS = ["content-length", "transfer-encoding", "connection", "upgrade"];

const hostName: Rule<string> = (host) => {
  const long = host.split(".").find((label) => label.length > 63);
  const problems = long ? [`"${long}" must be no more than 63 characters`] : dnsSubdomain(host);
  return problems.map((problem) => `host must conform to DNS 1123 naming conventions: ${problem}`);
};

function validateTarget({ kind, name, weight }: RouteTargetReference, at: Field): void {
  required(at.child("name"), name);
  if (kind !== "Service") at.child("kind").invalid(kind, "must reference a Service");
  optional(at.child("weight"), weight, between(0, 256));
}

function validateTls(tls: TLSConfig, at: Field): void {
  const { termination, insecureEdgeTerminationPolicy: policy, externalCertificate } = tls;
  requiredChoice(at.child("termination"), termination, ["edge", "passthrough", "reencrypt"]);
  const refuse = (why: string, ...fields: (keyof TLSConfig)[]): void => {
    for (const field of fields) if (tls[field]) at.child(field).invalid("redacted", why);
  };
  if (termination === "passthrough") {
    const why = "passthrough termination does not support certificates";
    refuse(why, "certificate", "key", "caCertificate", "destinationCACertificate", "externalCertificate");
  } else if (termination === "edge") {
    refuse("edge termination does not support destination certificates", "destinationCACertificate");
  }
  if (externalCertificate?.name) refuse("cannot be set together with externalCertificate", "certificate");
  const policies = termination === "passthrough" ? ["None", "Redirect"] : ["None", "Allow", "Redirect"];
  at.child("insecureEdgeTerminationPolicy").oneOf(policy || undefined, policies);
}

function validateHeaders(headers: readonly RouteHTTPHeader[] | undefined, side: "req" | "res", list: Field): void {
  if (headers && headers.length > MOST_HEADERS) list.tooMany(headers.length, MOST_HEADERS);
  const once = uniqueness();
  list.each(headers, ({ name = "", action }, at) => {
    const isToken = must<string>((text) => /^[-!#$%&'*+.\w^`|~]{1,255}$/.test(text), "must be an HTTP header's name");
    required(at.child("name"), name, isToken);
    once(at.child("name"), name.toLowerCase());
    if ([...RESERVED_HEADERS, ...FRAMING_HEADERS].includes(name.toLowerCase()))
      at.child("name").forbidden(`the header ${name} may not be changed`);
    requiredChoice(at.child("action", "type"), action?.type, ["Set", "Delete"]);
    if ((action?.type === "Set") !== (action?.set !== undefined))
      at.child("action", "set").required("set is required when type is Set, and forbidden otherwise");
    if (!action?.set) return;
    const [field, { value = "" }] = [at.child("action", "set", "value"), action.set];
    if (value.length > LONGEST_HEADER_VALUE) return field.tooLong(LONGEST_HEADER_VALUE);
    const expected = `must be printable ASCII, with %% for % and samples such as %[${side}.hdr(NAME),lower]`;
    required(field, value, (text) => (parseHeaderValue(text, side) ? [] : [expected]));
  });
}

export function validateRouteSpec(spec: RouteSpec, at: Field): void {
  const { host, subdomain, path, port, tls, alternateBackends = [], wildcardPolicy, httpHeaders } = spec;
  const isPassthrough = tls?.termination === "passthrough";
  optional(at.child("host"), host || undefined, hostName);
  optional(at.child("subdomain"), subdomain || undefined, hostName);
  if (path && !path.startsWith("/")) at.child("path").invalid(path, "path must begin with /");
  if (path && isPassthrough) at.child("path").invalid(path, "passthrough termination does not support paths");
  validateTarget(spec.to, at.child("to"));
  if (alternateBackends.length > MOST_ALTERNATES)
    at.child("alternateBackends").tooMany(alternateBackends.length, MOST_ALTERNATES);
  at.child("alternateBackends").each(alternateBackends, validateTarget);
  if (port) required(at.child("port", "targetPort"), port.targetPort);
  if (tls) validateTls(tls, at.child("tls"));
  at.child("wildcardPolicy").oneOf(wildcardPolicy, ["None", "Subdomain"]);
  if (wildcardPolicy === "Subdomain" && !host)
    at.child("wildcardPolicy").invalid(wildcardPolicy, "host name not specified for wildcard policy");

  const { request, response } = httpHeaders?.actions ?? {};
  if (isPassthrough && (request?.length || response?.length))
    at.child("tls", "termination").invalid("passthrough", "only edge and re-encrypt routes can change headers");
  validateHeaders(request, "req", at.child("httpHeaders", "actions", "request"));
  validateHeaders(response, "res", at.child("httpHeaders", "actions", "response"));
}
