import { Lease } from "../../../model/generated/coordination-v1.ts";
import type { Kind } from "../../kind.ts";
import { ageColumn } from "../columns.ts";
import { optional, positive } from "../rules.ts";

export const leaseKind: Kind<Lease> = {
  resource: Lease,
  takesBareFinalizers: true,
  createsOnUpdate: true,
  needsResourceVersion: true,

  // Coordinated leader election is off by default upstream.
  prepare({ spec }) {
    delete spec.strategy;
    delete spec.preferredHolder;
  },
  validate({ spec }, at) {
    optional(at.child("spec", "leaseDurationSeconds"), spec.leaseDurationSeconds, positive);
    at.child("spec", "leaseTransitions").nonNegative(spec.leaseTransitions);
  },

  deletion: { unrecorded: true },
  columns: [{ name: "Holder", cell: ({ spec }) => spec.holderIdentity ?? "" }, ageColumn],
};
