import type { ReactNode } from "react";
import { NewProject } from "../actions/new-project.tsx";
import { dialog } from "../parts/dialog.tsx";
import { Empty, standIn } from "../parts/states.tsx";
import { Button } from "../patternfly.ts";
import { SwitchProject } from "../shell/go-to.tsx";
import { useProjects } from "../shell/projects.ts";

export function NoProjects(): ReactNode {
  return (
    <Empty
      title="You have no projects yet"
      actions={<Button onClick={() => dialog.set(<NewProject />)}>New project</Button>}
    >
      A project holds an application: its builds, pods, Services and Routes.
    </Empty>
  );
}

/** In place of a page that is about one project. */
export function ChooseProject({ page }: { page: string }): ReactNode {
  const projects = useProjects();
  if (projects.items.length === 0) return standIn(projects) ?? <NoProjects />;
  return (
    <Empty
      title="Which project?"
      actions={<Button onClick={() => dialog.set(<SwitchProject />)}>Choose a project</Button>}
    >
      {page === "add" ? "Applications are added to a project." : "A topology shows one project at a time."}
    </Empty>
  );
}
