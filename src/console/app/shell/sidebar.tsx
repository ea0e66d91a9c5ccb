import type { ReactNode } from "react";
import { kindNamed } from "../api/kinds.ts";
import { useViewer } from "../api/viewer.ts";
import { Link } from "../parts/link.tsx";
import { Nav, NavGroup, NavItem, PageSidebar, PageSidebarBody } from "../patternfly.ts";
import { useStore } from "../store.ts";
import { place, type Place } from "./place.ts";
import { useProjects } from "./projects.ts";

export const PROJECTS = "projects.project.openshift.io";

/** Titles by page, in groups. */
export const SECTIONS: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  Home: { overview: "Overview", [PROJECTS]: "Projects", kinds: "All kinds" },
  Project: { topology: "Topology", add: "Add", events: "Events", deletions: "Deletions" },
  Resources: {
    pods: "Pods",
    "deployments.apps": "Deployments",
    "builds.build.openshift.io": "Builds",
    services: "Services",
    "routes.route.openshift.io": "Routes",
    persistentvolumeclaims: "Volume claims",
    configmaps: "ConfigMaps",
    secrets: "Secrets",
  },
  Cluster: { nodes: "Nodes", "clusteroperators.config.openshift.io": "Operators", "alerts.underway.dev": "Alerts" },
};

/** The page in the project, if it is one that a project has. */
export function within(project: string | undefined, page: string): Place {
  const isInProject = kindNamed(page)?.namespaced ?? Object.hasOwn(SECTIONS["Project"] ?? {}, page);
  return { page, project: isInProject ? project : undefined };
}

export function Sidebar(): ReactNode {
  const here = useStore(place);
  const { current } = useProjects();
  const { seesCluster } = useViewer();
  const sections = Object.entries(SECTIONS).filter(([title]) => seesCluster || title !== "Cluster");
  return (
    <PageSidebar>
      <PageSidebarBody>
        <Nav aria-label="Pages">
          {sections.map(([title, pages]) => (
            <NavGroup key={title} title={title}>
              {Object.entries(pages).map(([page, label]) => (
                <NavItem key={page} isActive={page === here.page}>
                  <Link to={within(current, page)}>{label}</Link>
                </NavItem>
              ))}
            </NavGroup>
          ))}
        </Nav>
      </PageSidebarBody>
    </PageSidebar>
  );
}
