// Why the API refuses a workload's pods. There is no pod to look at: only the refusal's text, and what it names.
import {
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
} from "../../../model/generated/admissionregistration-v1.ts";
import { ResourceQuota } from "../../../model/generated/core-v1.ts";
import { getOwn } from "../../../model/json.ts";
import { type KubeObject, type Reference, referenceTo } from "../../../model/object.ts";
import { addQuantities } from "../../../model/quantity.ts";
import { shell } from "../../../model/shell.ts";
import { citeField } from "../../evidence.ts";
import type { Cause, Fix, Inquiry, Trouble } from "../../trouble.ts";
import { editCommand, inNamespace, notCaptured, target, topOwnerOf, WILL_NOT_HELP } from "../../wording.ts";
import { explainBackend } from "../traffic/services.ts";

export interface Refusal {
  readonly workload: KubeObject;
  readonly message: string;
  /** The service account of its pods. */
  readonly account: string;
  readonly inquiry: Inquiry;
}

type Reader = (refusal: Refusal, ...groups: string[]) => Trouble;

function cause(about: Reference, reason: string, says: string, ...fixes: Fix[]): Cause {
  return { about, reason, says, evidence: [], waiting: WILL_NOT_HELP, fixes };
}

function edit({ workload, inquiry }: Refusal, summary: string): Fix {
  const command = editCommand(topOwnerOf(workload, inquiry.snapshot));
  return { summary, command, risk: "low", caution: "its pods are replaced" };
}

function beside({ workload }: Refusal, kind: string, name: string): Reference {
  return { apiVersion: "v1", kind, namespace: workload.metadata.namespace, name };
}

const quotaExceeded: Reader = (refusal, name = "", requested = "") => {
  const about = beside(refusal, "ResourceQuota", name);
  const quota = refusal.inquiry.snapshot.get(ResourceQuota, about);
  const wanted = requested.split(",").map((pair) => pair.split("="));
  const hard = Object.fromEntries(
    wanted.map(([key = "", amount]) => [key, addQuantities(getOwn(quota?.status?.used, key), amount)]),
  );
  const command = quota
    ? shell`kubectl patch ${target(about)} -p ${JSON.stringify({ spec: { hard } })}`
    : shell`kubectl edit ${target(about)}`;
  const raise: Fix = {
    summary: "Raise the quota, to fit one more pod",
    command,
    risk: "low",
    caution: "it takes an administrator",
  };
  return {
    ...cause(about, "QuotaExceeded", `has no room for ${requested}`, raise),
    evidence: wanted.flatMap(([key = ""]) =>
      quota
        ? citeField(
            quota,
            `status[${key}]`,
            `${getOwn(quota.status?.used, key)} used of ${getOwn(quota.status?.hard, key)}`,
          )
        : [],
    ),
    waiting: { helps: "perhaps", note: "Only if other pods of the namespace end." },
  };
};

const constrained: Reader = (refusal) => {
  const { workload, message, account } = refusal;
  const fields = [...message.matchAll(/\.?([\w.[\]]+): Invalid value: ([^:]+): ([^,[\]]*(?:\[[^\]]*\])?)/g)];
  const isRoot = fields.some(([, path, value]) => path?.endsWith("runAsUser") && value === "0");
  const isAboutIds =
    fields.length > 0 && fields.every(([, path]) => /(runAsUser|fsGroup|supplementalGroups)$/.test(path ?? ""));
  const least = !isAboutIds ? "CONSTRAINT" : isRoot ? "anyuid" : "nonroot-v2";
  const command = shell`oc adm policy add-scc-to-user ${least} -z ${account} ${inNamespace(workload.metadata)}`;
  const faults = [...new Set(fields.map(([, path, value, rule]) => `${path} is ${value} and ${rule?.trim()}`))];
  return cause(
    beside(refusal, "ServiceAccount", account),
    "NoConstraintAllows",
    `may use no security context constraint that allows these pods${faults.length > 0 ? `: ${faults.slice(0, 3).join("; ")}` : ""}`,
    edit(
      refusal,
      isAboutIds ? "Remove the fixed ids, so that the project's are assigned" : "Drop what the constraint forbids",
    ),
    {
      summary: "Grant the least constraint that allows them",
      command,
      risk: "high",
      caution: "every pod of that account gains it",
    },
  );
};

const webhookDown: Reader = ({ inquiry }, name = "") => {
  const { snapshot } = inquiry;
  const configuration = [
    ...snapshot.list(ValidatingWebhookConfiguration),
    ...snapshot.list(MutatingWebhookConfiguration),
  ].find(({ webhooks }) => webhooks?.some((each) => each.name === name));
  if (!configuration) {
    const about = { apiVersion: "admissionregistration.k8s.io/v1", kind: "Webhook", name };
    return notCaptured(
      about,
      "does not answer, and its configuration was not captured",
      "validatingwebhookconfigurations,mutatingwebhookconfigurations",
    );
  }
  const about = referenceTo(configuration);
  const { url, service: key } = configuration.webhooks?.find((each) => each.name === name)?.clientConfig ?? {};
  const open = JSON.stringify({ webhooks: [{ name, failurePolicy: "Ignore" }] });
  const command = shell`kubectl patch ${target(about)} -p ${open}`;
  const summary = "Let requests pass while the webhook is down, and set Fail again once it is up";
  const { waiting, ...link } = {
    ...cause(about, "WebhookDown", `refuses all that it guards while its webhook ${name} does not answer`, {
      summary,
      command,
      risk: "high",
      caution: "what is created meanwhile is not checked",
    }),
    evidence: [
      citeField(configuration, `webhooks[${name}].clientConfig`, url ?? `Service ${key?.namespace}/${key?.name}`),
    ],
  };
  const next = key && explainBackend(key, inquiry);
  return next ? { ...link, because: [next] } : { ...link, waiting };
};

const READERS: readonly (readonly [RegExp, Reader])[] = [
  [/exceeded quota: ([^,]+), requested: (\S+?),? used/, quotaExceeded],
  [
    /failed quota: ([^:]+): must specify (.*)/,
    (refusal, name = "", what = "") =>
      cause(
        beside(refusal, "ResourceQuota", name),
        "QuotaNeedsAmounts",
        `admits only pods that state ${what}`,
        edit(refusal, "State them"),
      ),
  ],
  [/unable to validate against any security context constraint/, constrained],
  [
    /violates PodSecurity "([^"]+)": (.*)/,
    (refusal, level = "", faults = "") =>
      cause(
        { apiVersion: "v1", kind: "Namespace", name: refusal.workload.metadata.namespace ?? "" },
        "PodSecurityViolated",
        `enforces Pod Security at ${level}, which forbids: ${faults.replaceAll(/ \([^)]*\)/g, "")}`,
        edit(refusal, "Make the pods meet that level"),
      ),
  ],
  [/failed calling webhook "([^"]+)"/, webhookDown],
  [
    /error looking up service account [^/]*\/([^:]+):/,
    (refusal, name = "") =>
      cause(beside(refusal, "ServiceAccount", name), "ServiceAccountMissing", "does not exist", {
        summary: "Create it",
        command: shell`kubectl create serviceaccount ${inNamespace(refusal.workload.metadata)} ${name}`,
        risk: "none",
      }),
  ],
];

export function explainRefusal(refusal: Refusal): Trouble {
  for (const [pattern, read] of READERS) {
    const match = pattern.exec(refusal.message);
    if (match) return read(refusal, ...match.slice(1));
  }
  const said = refusal.message.replace(/^.*?is (forbidden|invalid): |^Error creating: /, "");
  return cause(
    referenceTo(refusal.workload),
    "PodsRefused",
    `asks for pods that the cluster's rules forbid: ${said}`,
    edit(refusal, "Change the pods to comply"),
  );
}
