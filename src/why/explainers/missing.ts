import type { Reference } from "../../model/object.ts";
import { shell } from "../../model/shell.ts";
import { kindNameOf } from "../capture.ts";
import type { Inquiry, Trouble } from "../trouble.ts";
import { notCaptured, target } from "../wording.ts";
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
