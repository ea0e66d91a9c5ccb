// The user's projects, and the one that the sidebar's links lead into.
import { createContext, useContext, useEffect } from "react";
import { Project } from "../../../model/generated/openshift-project-v1.ts";
import type { Listed } from "../api/follow.ts";
import { useLive } from "../api/live.ts";
import type { Viewer } from "../api/viewer.ts";
import { Store, useStore } from "../store.ts";
import type { Place } from "./place.ts";

export interface Projects extends Listed<Project> {
  /** Absent: all of them, or there is none. */
  readonly current?: string;
}

const LAST = "underway.project";
const last = new Store(localStorage.getItem(LAST) ?? "");

export const ProjectsContext = createContext<Projects>({ items: [] });

export function useProjects(): Projects {
  return useContext(ProjectsContext);
}

export function chooseProject(name: string | undefined): void {
  localStorage.setItem(LAST, name ?? "");
  last.set(name ?? "");
}

export function useProjectsAt({ project }: Place, { seesCluster }: Viewer): Projects {
  const listed = useLive(Project);
  const remembered = useStore(last);
  useEffect(() => void (project && chooseProject(project)), [project]);
  const items = listed.items.toSorted((a, b) => a.metadata.name.localeCompare(b.metadata.name));
  const names = items.map(({ metadata }) => metadata.name);
  const fallback = seesCluster ? undefined : names[0];
  return { ...listed, items, current: project ?? (names.includes(remembered) ? remembered : fallback) };
}
