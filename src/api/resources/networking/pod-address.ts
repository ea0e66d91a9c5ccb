import { Pod } from "../../../model/generated/core-v1.ts";
import { PodAddress, podAddressOf } from "../../../model/pod-address.ts";
import { OBJECT_META, type Schema } from "../../../model/schema.ts";
import type { Kind } from "../../kind.ts";
import { NONE } from "../cells.ts";

const STRING: Schema = { type: "string" };

/** A view of the stored pods, so it costs no write and never lags behind them. */
export const podAddressKind: Kind<PodAddress> = {
  resource: PodAddress,
  verbs: ["get", "list", "watch"],
  schema: {
    type: "object",
    properties: {
      apiVersion: STRING,
      kind: STRING,
      metadata: OBJECT_META,
      address: STRING,
      ports: {
        type: "array",
        listType: "atomic",
        items: { type: "object", properties: { name: STRING, protocol: STRING, port: { type: "integer" } } },
      },
    },
  },
  storedAs: {
    resource: Pod,
    fromStored: (pods) => pods.map((pod) => podAddressOf(pod as Pod)),
    toStored() {
      throw new Error("a PodAddress is only a view of a pod, and cannot be written");
    },
  },
  columns: [{ name: "Address", cell: ({ address }) => address ?? NONE }],
};
