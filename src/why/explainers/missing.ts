import type { Reference } from "../../model/object.ts";
import { shell } from "../../model/shell.ts";
import { kindNameOf } from "../capture.ts";
import type { Fix, Inquiry, Trouble } from "../trouble.ts";
import { notCaptured, target, WILL_NOT_HELP } from "../wording.ts";
import { explainDeparture } from "./gone/index.ts";

/** Why an object that was asked about, or that another needs, is not in the snapshot. */
export function explainMissing(about: Reference, { snapshot }: Inquiry): Trouble {
  const departure = explainDeparture(about, snapshot);
  if (departure) return departure;
  if (snapshot.presenceOf(kindNameOf(about), about) === "unknown")
    return notCaptured(about, "was not captured, and may well exist", about.kind.toLowerCase(), about.namespace);
  return {
    about,
    reason: "NoTrace",
    says: "does not exist, and nothing here shows that it ever did",
    evidence: [{ type: "absence", object: about }],
    collect: [shell`underway why ${target(about)} --from AUDIT_LOG`],
  };
}

/** The same for an object that another needs: if it is known to be absent, that is a cause even with no trace of it. */
export function explainAbsence(about: Reference, inquiry: Inquiry, create: Fix): Trouble {
  const history = explainMissing(about, inquiry);
  if (history.reason === "NotCaptured") return history;
  if (history.reason !== "NoTrace") return { ...history, fixes: [...(history.fixes ?? []), create] };
  const { evidence } = history;
  return {
    about,
    reason: `${about.kind}Missing`,
    says: "does not exist",
    evidence,
    waiting: WILL_NOT_HELP,
    fixes: [create],
  };
}
