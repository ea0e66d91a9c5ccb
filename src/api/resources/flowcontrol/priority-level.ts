import type { Field } from "../../../model/field.ts";
import {
  PriorityLevelConfiguration,
  type ExemptPriorityLevelConfiguration,
  type LimitedPriorityLevelConfiguration,
  type PriorityLevelConfigurationSpec,
  type QueuingConfiguration,
} from "../../../model/generated/flowcontrol-v1.ts";
import { equal } from "../../../model/json.ts";
import type { Column, Kind } from "../../kind.ts";
import { NONE } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { between, nonNegativeFields, optional, passes, positive } from "../rules.ts";
import { CATCH_ALL, conditionsSubresource, EXEMPT, mandatory } from "./common.ts";

/** A hand of queues is dealt from a hash of this many bits. */
const HASH_BITS = 60;

const CATCH_ALL_SPEC: PriorityLevelConfigurationSpec = {
  type: "Limited",
  limited: { nominalConcurrencyShares: 5, lendablePercent: 0, limitResponse: { type: "Reject" } },
};

function validateShares(shares: ExemptPriorityLevelConfiguration, at: Field): void {
  nonNegativeFields(at, shares, "nominalConcurrencyShares");
  optional(at.child("lendablePercent"), shares.lendablePercent, between(0, 100));
}

function validateQueuing({ queues = 0, handSize = 0, queueLengthLimit = 0 }: QueuingConfiguration, at: Field): void {
  const hand = at.child("handSize");
  at.child("queueLengthLimit").check(queueLengthLimit, positive);
  at.child("queues").check(queues, between(1, 10_000_000));
  if (!passes(at, () => hand.check(handSize, positive))) return;
  if (handSize > queues) hand.invalid(handSize, `should not be greater than queues (${queues})`);
  else if (Math.ceil(Math.log2(queues) * handSize) > HASH_BITS)
    hand.invalid(handSize, `a hand of ${queues} queues needs more than ${HASH_BITS} bits`);
}

function validateLimited(limited: LimitedPriorityLevelConfiguration, at: Field): void {
  const { type = "", queuing } = limited.limitResponse ?? {};
  const response = at.child("limitResponse");
  validateShares(limited, at);
  nonNegativeFields(at, limited, "borrowingLimitPercent");
  response.child("type").oneOf(type, ["Queue", "Reject"]);
  if (type === "Reject" && queuing)
    response.child("queuing").forbidden("must be nil if limited.limitResponse.type is not Queue");
  if (type !== "Queue") return;
  if (queuing) validateQueuing(queuing, response.child("queuing"));
  else response.child("queuing").required("must not be empty if limited.limitResponse.type is Queue");
}

const queuingColumn = (name: string, field: keyof QueuingConfiguration): Column<PriorityLevelConfiguration> => ({
  name,
  cell: ({ spec }) => spec.limited?.limitResponse?.queuing?.[field] ?? NONE,
});

export const priorityLevelKind: Kind<PriorityLevelConfiguration> = {
  resource: PriorityLevelConfiguration,
  defaults({ spec: { limited, exempt } }) {
    if (limited) limited.nominalConcurrencyShares ??= 30;
    if (exempt) exempt.nominalConcurrencyShares ??= 0;
    for (const shares of [limited, exempt]) if (shares) shares.lendablePercent ??= 0;
    const queuing = limited?.limitResponse?.queuing;
    if (!queuing) return;
    queuing.handSize ||= 8;
    queuing.queues ||= 64;
    queuing.queueLengthLimit ||= 50;
  },
  validate({ metadata: { name }, spec }, root) {
    const at = root.child("spec");
    const { type, limited, exempt } = spec;
    at.child("type").oneOf(type, ["Exempt", "Limited"]);
    if ((name === EXEMPT) !== (type === "Exempt"))
      at.child("type").invalid(type, "type must be 'Exempt' if and only if name is 'exempt'");
    if (type === "Exempt") {
      if (limited) at.child("limited").forbidden("must be nil if the type is not Limited");
      if (exempt) validateShares(exempt, at.child("exempt"));
    } else if (type === "Limited") {
      if (exempt) at.child("exempt").forbidden("must be nil if the type is Limited");
      if (limited) validateLimited(limited, at.child("limited"));
      else at.child("limited").required("must not be empty when type is Limited");
    }
    if (name === CATCH_ALL && !equal(spec, CATCH_ALL_SPEC))
      at.invalid(spec, `spec of '${name}' must equal the fixed value`);
  },
  generationOf: ({ spec }) => spec,
  columns: [
    { name: "Type", cell: ({ spec }) => spec.type },
    { name: "NominalConcurrencyShares", cell: ({ spec }) => spec.limited?.nominalConcurrencyShares ?? NONE },
    queuingColumn("Queues", "queues"),
    queuingColumn("HandSize", "handSize"),
    queuingColumn("QueueLengthLimit", "queueLengthLimit"),
    ageColumn,
  ],
  subresources: { status: conditionsSubresource() },
  seeds: () => [
    { metadata: mandatory(EXEMPT), spec: { type: "Exempt", exempt: {} } },
    { metadata: mandatory(CATCH_ALL), spec: CATCH_ALL_SPEC },
  ],
};
