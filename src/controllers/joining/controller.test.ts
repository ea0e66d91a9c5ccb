import { expect, test } from "vitest";
import { decide, stored, storedNode } from "../../../test/support/decisions.ts";
import { CertificateSigningRequest } from "../../model/generated/certificates-v1.ts";
import { BOOTSTRAPPERS, MACHINE } from "../../model/joining.ts";
import { NODE_CLIENT_SIGNER } from "../../model/signers.ts";
import { createRequest, generateKey } from "../../model/x509.ts";
import { joinController } from "./controller.ts";

/** The first action about a request for this name, in a cluster with room for four nodes. */
function answer(nodes, { name = "new", groups = [BOOTSTRAPPERS] } = {}) {
  const pem = createRequest({ commonName: `system:node:${name}`, organizations: ["system:nodes"] }, generateKey());
  const csr = stored(CertificateSigningRequest, "request", {
    metadata: { annotations: { [MACHINE]: "a machine" } },
    spec: { signerName: NODE_CLIENT_SIGNER, usages: ["digital signature", "client auth"], request: btoa(pem), groups },
  });
  const { draft, patch, object } = decide(joinController("10.0.0.0/21"), csr, nodes).actions.at(-1);
  return (draft ?? patch)?.spec.podCIDR ?? object.status.conditions[0].reason;
}

const holding = (...ranges) => ranges.map((podCIDR, index) => storedNode(`n${index}`, { spec: { podCIDR } }));

test("a new node gets the range after the last in use, a freed one only at the end, and none that overlaps", () => {
  expect(answer([])).toBe("10.0.0.0/23");
  expect(answer(holding("10.0.2.0/23", "192.168.0.0/24"))).toBe("10.0.4.0/23");
  expect(answer(holding("10.0.1.0/24", "10.0.4.0/22"))).toBe("10.0.2.0/23");
  expect(answer(holding("10.0.0.0/22", "10.0.4.0/22"))).toBe("NoPodRange");
});

test("only a token claims a name, and only a valid one that no kubelet has", () => {
  expect(answer([], { groups: ["system:nodes"] })).toBe("TokenNeeded");
  expect(answer([], { name: "Not_A_Name" })).toBe("InvalidRequest");
  expect(answer([storedNode("new", { status: { nodeInfo: { kubeletVersion: "v1.34.0" } } })])).toBe("NameTaken");
  expect(answer([storedNode("new", { spec: { podCIDR: "10.0.6.0/23" } })])).toBe("10.0.6.0/23");
});
