import { type ReactNode, useEffect } from "react";
import { kindNamed, kinds, refreshKinds } from "../api/kinds.ts";
import { Add } from "../pages/add/index.tsx";
import { Deletions } from "../pages/deletions.tsx";
import { Details } from "../pages/details/index.tsx";
import { Events } from "../pages/events.tsx";
import { Kinds } from "../pages/kinds.tsx";
import { List } from "../pages/list.tsx";
import { Overview } from "../pages/overview/index.tsx";
import { ChooseProject } from "../pages/projects.tsx";
import { Topology } from "../pages/topology/index.tsx";
import { Empty } from "../parts/states.tsx";
import { useStore } from "../store.ts";
import type { Place } from "./place.ts";

export function PageAt({ project, page, name, tab }: Place): ReactNode {
  useStore(kinds);
  if (page === "overview") return <Overview />;
  if (page === "kinds") return <Kinds />;
  if (page === "deletions") return <Deletions project={project} />;
  if (page === "events" && !name) return <Events project={project} />;
  if (page === "topology") return project ? <Topology project={project} /> : <ChooseProject page={page} />;
  if (page === "add")
    return project || name === "yaml" ? <Add project={project} way={name} /> : <ChooseProject page={page} />;
  const kind = kindNamed(page);
  if (!kind) return <Unknown page={page} />;
  const namespace = kind.namespaced ? project : undefined;
  return name ? <Details {...{ kind, namespace, name, tab }} /> : <List kind={kind} project={namespace} />;
}

function Unknown({ page }: { page: string }): ReactNode {
  // It may have been defined since the console started.
  useEffect(refreshKinds, []);
  return <Empty title="There is no such page">The cluster serves no kind called {page}.</Empty>;
}
