import { type ReactNode, useState } from "react";
import { ImageStream } from "../../../../model/generated/openshift-image-v1.ts";
import { SHARED_NAMESPACE } from "../../../../model/projects.ts";
import { useLive } from "../../api/live.ts";
import { Field, useSubmission } from "../../parts/form.tsx";
import { LinkButton } from "../../parts/link.tsx";
import { PageFrame } from "../../parts/page.tsx";
import { Refusal } from "../../parts/states.tsx";
import { Button, Checkbox, Form, FormGroup, FormSelect, FormSelectOption } from "../../patternfly.ts";
import { navigate } from "../../shell/place.ts";
import { createAll, type Manifest } from "./create.ts";
import { type Application, fromGit, fromImage, suggestedName } from "./manifests.ts";

interface ApplicationProps {
  readonly title: string;
  readonly project: string;
  /** The repository or the image. */
  readonly source: string;
  readonly children: ReactNode;
  manifests(application: Application): Manifest[];
}

function ApplicationForm({ title, project, source, children, manifests }: ApplicationProps): ReactNode {
  const [typedName, setName] = useState<string>();
  const [port, setPort] = useState("8080");
  const [hasRoute, setHasRoute] = useState(true);
  const name = typedName ?? suggestedName(source);
  const { isBusy, error, submit } = useSubmission(async () => {
    await createAll(manifests({ name, port: Number(port) || undefined, hasRoute }), { project });
    navigate({ project, page: "topology" });
  });
  return (
    <PageFrame title={title} lead={`A new application in ${project}`}>
      <Form className="narrow" noValidate={false} onSubmit={submit}>
        {children}
        <Field label="Name" isRequired value={name} onChange={setName} />
        <Field
          label="Port"
          type="number"
          min={1}
          max={65_535}
          help="Where it listens. Without one it gets no Service."
          value={port}
          onChange={setPort}
        />
        <Checkbox
          id="route"
          label="Give it a Route"
          isDisabled={!port}
          isChecked={hasRoute && !!port}
          onChange={(_event, on) => setHasRoute(on)}
        />
        <Refusal title="It was not deployed" error={error} />
        <div className="row">
          <Button type="submit" isLoading={isBusy || undefined}>
            Deploy
          </Button>
          <LinkButton variant="link" to={{ project, page: "add" }}>
            Cancel
          </LinkButton>
        </div>
      </Form>
    </PageFrame>
  );
}

export function FromImage({ project }: { project: string }): ReactNode {
  const [image, setImage] = useState("");
  return (
    <ApplicationForm
      title="From an image"
      project={project}
      source={image}
      manifests={(app) => fromImage(app, image.trim())}
    >
      <Field
        label="Image"
        isRequired
        placeholder="quay.io/team/app:1.0"
        help="It runs with a user id of the project's, not as root."
        value={image}
        onChange={setImage}
      />
    </ApplicationForm>
  );
}

/** As `project/stream:tag`: the shared tags that say that they build, and any of the project's own. */
function useBuilders(project: string): { value: string; label: string }[] {
  const own = useLive(ImageStream, { namespace: project }).items;
  const shared = useLive(project === SHARED_NAMESPACE ? undefined : ImageStream, { namespace: SHARED_NAMESPACE }).items;
  return [
    ...own.flatMap(({ metadata: { name }, status }) =>
      (status?.tags ?? []).map(({ tag }) => ({
        value: `${project}/${name}:${tag}`,
        label: `${name}:${tag}, of this project`,
      })),
    ),
    ...shared.flatMap(({ metadata, spec }) =>
      (spec?.tags ?? [])
        .filter(({ annotations }) => annotations?.["tags"]?.split(",").includes("builder"))
        .map(({ name, annotations }) => ({
          value: `${SHARED_NAMESPACE}/${metadata.name}:${name}`,
          label: `${annotations?.["openshift.io/display-name"] ?? metadata.name} (${metadata.name}:${name})`,
        })),
    ),
  ];
}

export function FromGit({ project }: { project: string }): ReactNode {
  const [uri, setUri] = useState("");
  const [ref, setRef] = useState("");
  const [contextDir, setContextDir] = useState("");
  const [chosen, setChosen] = useState("");
  const builders = useBuilders(project);
  const [namespace, name] = chosen.split("/");
  const source = {
    uri: uri.trim(),
    ref,
    contextDir,
    builder: name ? { kind: "ImageStreamTag", namespace, name } : undefined,
  };
  return (
    <ApplicationForm title="From git" project={project} source={uri} manifests={(app) => fromGit(app, source)}>
      <Field
        label="Repository"
        isRequired
        placeholder="https://git.example/team/app.git"
        value={uri}
        onChange={setUri}
      />
      <div className="halves">
        <Field label="Branch, tag or commit" placeholder="The default branch" value={ref} onChange={setRef} />
        <Field label="Folder" placeholder="The top" value={contextDir} onChange={setContextDir} />
      </div>
      <FormGroup label="Build with" fieldId="builder">
        <FormSelect id="builder" value={chosen} onChange={(_event, value) => setChosen(value)}>
          <FormSelectOption value="" label="The repository's Dockerfile" />
          {builders.map((builder) => (
            <FormSelectOption key={builder.value} {...builder} />
          ))}
        </FormSelect>
      </FormGroup>
    </ApplicationForm>
  );
}
