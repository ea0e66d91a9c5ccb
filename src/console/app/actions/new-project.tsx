import { type ReactNode, useState } from "react";
import { ProjectRequest } from "../../../model/generated/openshift-project-v1.ts";
import { client } from "../api/transport.ts";
import { FormDialog } from "../parts/dialog.tsx";
import { Field } from "../parts/form.tsx";
import { navigate } from "../shell/place.ts";

export function NewProject(): ReactNode {
  const [name, setName] = useState("");
  const [displayName, setDisplayName] = useState("");
  const [description, setDescription] = useState("");
  const create = async (): Promise<void> => {
    await client.create(ProjectRequest, { metadata: { name }, displayName, description });
    navigate({ project: name, page: "topology" });
  };
  return (
    <FormDialog title="New project" verb="Create" work={create}>
      <Field label="Name" isRequired help="Lower-case letters, digits and dashes" value={name} onChange={setName} />
      <Field label="Display name" value={displayName} onChange={setDisplayName} />
      <Field label="Description" value={description} onChange={setDescription} />
    </FormDialog>
  );
}
