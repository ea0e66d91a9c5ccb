// What webhooks, admission policies and conversion webhooks have in common: rules that match requests, and a clientConfig.
import type { Field } from "../../../model/field.ts";
import type {
  NamedRuleWithOperations,
  WebhookClientConfig,
} from "../../../model/generated/admissionregistration-v1.ts";
import { dnsSubdomain, pathSegment, portNumber } from "../../../model/names.ts";
import { required, uniqueness } from "../rules.ts";

const OPERATIONS = ["*", "CONNECT", "CREATE", "DELETE", "UPDATE"];

export function defaultRules(rules: NamedRuleWithOperations[] | undefined): void {
  for (const rule of rules ?? []) rule.scope ??= "*";
}

/** `at` is the list. */
export function validateRules(rules: readonly NamedRuleWithOperations[] | undefined, at: Field): void {
  at.each(rules, ({ resourceNames, operations, apiGroups, apiVersions, resources, scope }, rule) => {
    const unique = uniqueness();
    rule.child("resourceNames").each(resourceNames, (name, field) => {
      field.check(name, pathSegment);
      unique(field, name);
    });
    validateChoices(operations, rule.child("operations"), "operations");
    rule.child("operations").each(operations, (operation, field) => field.oneOf(operation, OPERATIONS));
    validateChoices(apiGroups, rule.child("apiGroups"), "API groups");
    validateChoices(apiVersions, rule.child("apiVersions"), "API versions");
    rule.child("apiVersions").each(apiVersions, (version, field) => required(field, version));
    validateResources(resources, rule.child("resources"));
    rule.child("scope").oneOf(scope, ["*", "Cluster", "Namespaced"]);
  });
}

function validateChoices(values: readonly string[] = [], at: Field, noun: string): void {
  required(at, values);
  if (values.length > 1 && values.includes("*"))
    at.invalid(values, `if '*' is present, must not specify other ${noun}`);
}

/** No entry may follow a wildcard that covers it. */
function validateResources(resources: readonly string[] = [], at: Field): void {
  required(at, resources);
  at.each(resources, (resource, field, index) => {
    required(field, resource);
    const [main, part] = resource.split("/");
    for (const wildcard of part === undefined ? [] : [`${main}/*`, `*/${part}`]) {
      if (resources.slice(0, index).includes(wildcard))
        field.invalid(resource, `if '${wildcard}' is present, must not specify ${resource}`);
    }
  });
  if (resources.length > 1 && resources.includes("*/*"))
    at.invalid(resources, "if '*/*' is present, must not specify other resources");
  // Upstream looks only at the last of the entries without a subresource.
  const last = resources.findLast((resource) => resource && !resource.includes("/"));
  if (resources.includes("*") && last !== "*")
    at.invalid(resources, "if '*' is present, must not specify other resources without subresources");
}

export function validateClientConfig({ url, service }: WebhookClientConfig, at: Field): void {
  if ((url === undefined) === (service === undefined)) at.required("exactly one of url or service is required");
  else if (url !== undefined) validateUrl(url, at.child("url"));
  else if (service) {
    const field = at.child("service");
    // Upstream reports each of these at the other's field.
    if (!service.name) field.child("namespace").required("service name is required");
    if (!service.namespace) field.child("name").required("service namespace is required");
    field.child("port").check(service.port ?? 443, portNumber);
    if (service.path && service.path !== "/") field.child("path").check(service.path, servicePath);
  }
}

function validateUrl(text: string, at: Field): void {
  const form = "desired format: https://host[/path]";
  const [, scheme = "", authority = "", query, fragment] =
    /^(?:([a-z][a-z\d+.-]*):)?(?:\/\/([^/?#]*))?[^?#]*(?:\?([^#]*))?(?:#(.*))?$/is.exec(text) ?? [];
  if (authority && !URL.canParse(`https://${authority}`)) return at.required(`url must be a valid URL; ${form}`);
  if (scheme.toLowerCase() !== "https") at.invalid(scheme, `'https' is the only allowed URL scheme; ${form}`);
  if (!authority) at.invalid("", `host must be specified; ${form}`);
  if (authority.includes("@")) at.invalid(authority.split("@")[0], "user information is not permitted in the URL");
  if (fragment) at.invalid(fragment, "fragments are not permitted in the URL");
  if (query) at.invalid(query, "query parameters are not permitted in the URL");
}

function servicePath(path: string): string[] {
  const segments = path.slice(1).replace(/\/$/, "").split("/");
  return [
    ...(path.startsWith("/") ? [] : ["must start with a '/'"]),
    ...segments.flatMap((segment, index) =>
      segment
        ? dnsSubdomain(segment).map((problem) => `segment[${index}]: ${problem}`)
        : [`segment[${index}] may not be empty`],
    ),
  ];
}
