// Addresses: /console/projects/PROJECT/PAGE/NAME/TAB, and /console/cluster/PAGE/NAME/TAB for what is in no one project.
// A page is one of the console's own, or a kind, as in `deployments.apps`.
import { CONSOLE_PATH } from "../../../model/console.ts";
import { qualifiedName, type Reference } from "../../../model/object.ts";
import { kindOf } from "../api/kinds.ts";
import { Store } from "../store.ts";

export interface Place {
  readonly project?: string;
  readonly page: string;
  readonly name?: string;
  readonly tab?: string;
}

export const OVERVIEW: Place = { page: "overview" };

export function pathTo({ project, page, name, tab }: Place): string {
  if (page === OVERVIEW.page) return `${CONSOLE_PATH}/`;
  const segments = [...(project ? ["projects", project] : ["cluster"]), page, name, tab];
  return [CONSOLE_PATH, ...segments.flatMap((each) => (each ? encodeURIComponent(each) : []))].join("/");
}

function decoded(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function placeAt(path: string): Place {
  const [scope, ...rest] = path.split("/").filter(Boolean).slice(1).map(decoded);
  const project = scope === "projects" ? rest.shift() : undefined;
  const [page, name, tab] = rest;
  if (!scope) return OVERVIEW;
  return { project, page: page ?? (project ? "topology" : scope), name, tab };
}

/** Undefined if the cluster does not serve its kind. */
export function placeOf(reference: Reference, tab?: string): Place | undefined {
  const kind = kindOf(reference);
  const project = kind?.namespaced ? reference.namespace : undefined;
  return kind && { project, page: qualifiedName(kind), name: reference.name, tab };
}

export const place = new Store(placeAt(location.pathname));

addEventListener("popstate", () => place.set(placeAt(location.pathname)));

/** Set while leaving would lose something that the user has typed. */
export const hasUnsavedWork = new Store(false);

addEventListener("beforeunload", (event) => hasUnsavedWork.value && event.preventDefault());

export function navigate(to: Place | string | undefined, { replace = false } = {}): void {
  if (!to || (hasUnsavedWork.value && !confirm("Leave, and lose your changes?"))) return;
  const path = typeof to === "string" ? to : pathTo(to);
  if (replace) history.replaceState(null, "", path);
  else if (path !== location.pathname) history.pushState(null, "", path);
  place.set(placeAt(path));
}
