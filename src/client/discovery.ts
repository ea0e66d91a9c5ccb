import type { Resource } from "../model/object.ts";

export interface ServedResource extends Resource {
  readonly verbs: readonly string[];
  readonly subresources: readonly string[];
}
