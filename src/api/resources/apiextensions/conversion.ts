import type { Field } from "../../../model/field.ts";
import type { CustomResourceConversion } from "../../../model/generated/apiextensions-v1.ts";
import { dns1035Label } from "../../../model/names.ts";
import { validateClientConfig } from "../admissionregistration/rules.ts";
import { requiredChoice } from "../rules.ts";

/** Errors name the fields as upstream's internal form has them, without the `webhook` between. */
export function validateConversion(conversion: CustomResourceConversion | undefined, at: Field): void {
  const { clientConfig, conversionReviewVersions: versions = [] } = conversion?.webhook ?? {};
  const [configAt, versionsAt] = [at.child("webhookClientConfig"), at.child("conversionReviewVersions")];
  requiredChoice(at.child("strategy"), conversion?.strategy, ["None", "Webhook"]);
  if (conversion?.strategy !== "Webhook") {
    if (clientConfig) configAt.forbidden("should not be set when strategy is not set to Webhook");
    if (versions.length > 0) versionsAt.forbidden("should not be set when strategy is not set to Webhook");
    return;
  }
  if (clientConfig) validateClientConfig(clientConfig, configAt);
  else configAt.required("required when strategy is set to Webhook");

  if (versions.length === 0) return versionsAt.required();
  versionsAt.each(versions, (version, item, index) => {
    if (versions.indexOf(version) < index) item.invalid(version, "duplicate version");
    else item.check(version, dns1035Label);
  });
  if (!versions.includes("v1") && !versions.includes("v1beta1"))
    versionsAt.invalid(versions, "must include at least one of v1, v1beta1");
}
