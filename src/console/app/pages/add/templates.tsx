// The project's templates and everybody's, and the form that fills one in.
import { type ReactNode, useState } from "react";
import { Template } from "../../../../model/generated/openshift-template-v1.ts";
import { DISPLAY_NAME, SHARED_NAMESPACE } from "../../../../model/projects.ts";
import { useLive } from "../../api/live.ts";
import { client } from "../../api/transport.ts";
import { closeDialog, dialog, FormDialog } from "../../parts/dialog.tsx";
import { Field } from "../../parts/form.tsx";
import { standIn } from "../../parts/states.tsx";
import { Modal, ModalBody, ModalHeader } from "../../patternfly.ts";
import { navigate } from "../../shell/place.ts";
import { createAll, type Manifest } from "./create.ts";

const PROCESSED = { ...Template, plural: "processedtemplates" };

function titleOf({ metadata }: Template): string {
  return metadata.annotations?.[DISPLAY_NAME] ?? metadata.name;
}

export function Templates({ project }: { project: string }): ReactNode {
  const own = useLive(Template, { namespace: project });
  const shared = useLive(project === SHARED_NAMESPACE ? undefined : Template, { namespace: SHARED_NAMESPACE });
  const templates = [...own.items, ...shared.items];
  if (templates.length === 0) {
    const none = (
      <p className="subtle">
        There are none in {project} or in {SHARED_NAMESPACE}. Store one from YAML, or with <code>oc create -f</code>.
      </p>
    );
    return standIn(own) ?? none;
  }
  return (
    <div className="cards">
      {templates.map((template) => (
        <button
          key={template.metadata.uid}
          className="card"
          onClick={() => dialog.set(<Instantiate project={project} template={template} />)}
        >
          <h3>{titleOf(template)}</h3>
          <span className="subtle two-lines">{template.metadata.annotations?.["description"]}</span>
          <span className="spacer" />
          <small className="subtle">From {template.metadata.namespace}</small>
        </button>
      ))}
    </div>
  );
}

function Instantiate({ project, template }: { project: string; template: Template }): ReactNode {
  const [parameters, setParameters] = useState(template.parameters ?? []);
  const deploy = async (): Promise<void> => {
    const metadata = { name: template.metadata.name, namespace: project };
    const { objects = [], message } = await client.create(PROCESSED, { ...template, metadata, parameters });
    await createAll(objects as unknown as Manifest[], { project });
    navigate({ project, page: "topology" });
    // It may hold a generated password, so it stays until it has been read.
    if (message) dialog.set(<Message title={titleOf(template)} text={message} />);
  };
  return (
    <FormDialog title={titleOf(template)} verb="Deploy" isWide work={deploy}>
      <p className="subtle prose">{template.metadata.annotations?.["description"]}</p>
      {parameters.map((parameter, index) => (
        <Field
          key={parameter.name}
          label={parameter.displayName ?? parameter.name}
          help={parameter.description}
          isRequired={parameter.required && !parameter.generate}
          placeholder={parameter.generate && "Generated if left empty"}
          value={parameter.value ?? ""}
          onChange={(value) => setParameters(parameters.with(index, { ...parameter, value }))}
        />
      ))}
    </FormDialog>
  );
}

function Message({ title, text }: { title: string; text: string }): ReactNode {
  return (
    <Modal isOpen variant="medium" aria-label={title} onClose={closeDialog}>
      <ModalHeader title={`${title} is being deployed`} titleIconVariant="success" />
      <ModalBody className="prose">{text}</ModalBody>
    </Modal>
  );
}
