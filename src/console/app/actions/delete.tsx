import { type ReactNode, useState } from "react";
import { type KubeObject, qualifiedName, type Resource } from "../../../model/object.ts";
import { client } from "../api/transport.ts";
import { FormDialog } from "../parts/dialog.tsx";
import { Field } from "../parts/form.tsx";
import { hasUnsavedWork, navigate } from "../shell/place.ts";
import { toast } from "../shell/toasts.tsx";

/** Much goes with one of these, so its name has to be typed. */
const WEIGHTY = new Set([
  "Project",
  "Namespace",
  "Node",
  "CustomResourceDefinition",
  "PersistentVolume",
  "PersistentVolumeClaim",
]);

export function Delete({ kind, object }: { kind: Resource; object: KubeObject }): ReactNode {
  const { namespace, name, uid } = object.metadata;
  const [typed, setTyped] = useState("");
  const [message, setMessage] = useState("");
  const isWeighty = WEIGHTY.has(kind.kind);
  const remove = async (): Promise<void> => {
    const cause = { reason: "Requested", message: message || "It was deleted in the console" };
    // Not another of the same name, made since the page showed this one.
    await client.delete(kind, object.metadata, { preconditions: { uid }, propagationPolicy: "Background", cause });
    toast("success", `Deleting ${kind.kind} ${name}`);
    hasUnsavedWork.set(false);
    navigate({ project: namespace, page: qualifiedName(kind) });
  };
  return (
    <FormDialog
      title={`Delete ${kind.kind} ${name}?`}
      verb="Delete"
      isDanger
      isDisabled={isWeighty && typed !== name}
      work={remove}
    >
      <p>Whatever it owns or holds goes with it. This cannot be undone.</p>
      {isWeighty && <Field label="Its name, to confirm" placeholder={name} value={typed} onChange={setTyped} />}
      <Field
        label="Why"
        help="Optional. It is kept in the history of deletions."
        value={message}
        onChange={setMessage}
      />
    </FormDialog>
  );
}
