import { ComponentStatus } from "../../../model/generated/core-v1.ts";
import type { Metadata } from "../../../model/object.ts";
import type { Kind } from "../../kind.ts";

/** The scheduler, the controllers and the store run in the server's process, so they are up whenever it can say so. */
const COMPONENTS = ["scheduler", "controller-manager", "etcd-0"];

export const componentStatusKind: Kind<ComponentStatus> = {
  resource: ComponentStatus,
  shortNames: ["cs"],
  computed: {
    list({ request }) {
      request.warn("v1 ComponentStatus is deprecated in v1.19+");
      return COMPONENTS.map((name) => ({
        kind: "ComponentStatus",
        apiVersion: "v1",
        metadata: { name } as Metadata,
        conditions: [{ type: "Healthy", status: "True", message: "ok" }],
      }));
    },
  },
  columns: [
    { name: "Status", cell: ({ conditions }) => (conditions?.[0]?.status === "True" ? "Healthy" : "Unhealthy") },
    { name: "Message", cell: ({ conditions }) => conditions?.[0]?.message ?? "" },
    { name: "Error", cell: ({ conditions }) => conditions?.[0]?.error ?? "" },
  ],
};
