// The ways to put something into a project.
import { CodeBranchIcon } from "@patternfly/react-icons/dist/esm/icons/code-branch-icon.js";
import { CubeIcon } from "@patternfly/react-icons/dist/esm/icons/cube-icon.js";
import { FileCodeIcon } from "@patternfly/react-icons/dist/esm/icons/file-code-icon.js";
import { type ReactNode, useState } from "react";
import { referenceTo } from "../../../../model/object.ts";
import { count } from "../../../../why/wording.ts";
import { Editor } from "../../parts/editor.tsx";
import { useSubmission } from "../../parts/form.tsx";
import { Link } from "../../parts/link.tsx";
import { PageFrame, Section } from "../../parts/page.tsx";
import { Refusal } from "../../parts/states.tsx";
import { Button } from "../../patternfly.ts";
import { navigate, placeOf } from "../../shell/place.ts";
import { toast } from "../../shell/toasts.tsx";
import { fromYaml } from "../../yaml.ts";
import { FromGit, FromImage } from "./application.tsx";
import { createAll } from "./create.ts";
import { Templates } from "./templates.tsx";

const WAYS = [
  { name: "git", Icon: CodeBranchIcon, title: "From git", text: "Build a repository, deploy it, and give it a Route." },
  { name: "image", Icon: CubeIcon, title: "From an image", text: "Deploy an image that is already built." },
  { name: "yaml", Icon: FileCodeIcon, title: "From YAML", text: "Paste objects of any kind." },
];

export function Add({ project, way }: { project?: string; way?: string }): ReactNode {
  if (way === "yaml" || !project) return <FromYaml project={project} />;
  if (way === "git") return <FromGit project={project} />;
  if (way === "image") return <FromImage project={project} />;
  return (
    <PageFrame title="Add" lead={`to ${project}`}>
      <div className="cards">
        {WAYS.map(({ name, Icon, title, text }) => (
          <Link key={name} to={{ project, page: "add", name }} className="card">
            <h3>
              <Icon /> {title}
            </h3>
            <p className="subtle">{text}</p>
          </Link>
        ))}
      </div>
      <Section title="From a template">
        <Templates project={project} />
      </Section>
    </PageFrame>
  );
}

function FromYaml({ project }: { project?: string }): ReactNode {
  const [text, setText] = useState("");
  const { isBusy, error, submit } = useSubmission(async () => {
    const [first, ...others] = await createAll(fromYaml(text), { project, isStrict: true });
    if (!first) throw new Error("The text holds no object.");
    toast("success", `Created ${count(others.length + 1, "object")}`);
    navigate(others.length > 0 && project ? { project, page: "topology" } : placeOf(referenceTo(first)));
  });
  return (
    <PageFrame title="From YAML" lead={`Objects in YAML or JSON, parted by ---${project ? `, for ${project}` : ""}`}>
      <Editor label="YAML" value={text} onChange={setText} onSave={submit} />
      <Refusal title="That was not created" error={error} />
      <div className="row">
        <Button isLoading={isBusy || undefined} isDisabled={!text.trim()} onClick={submit}>
          Create
        </Button>
      </div>
    </PageFrame>
  );
}
