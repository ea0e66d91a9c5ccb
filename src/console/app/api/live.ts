import { useEffect, useState } from "react";
import type { KubeObject, Resource } from "../../../model/object.ts";
import { Follower, type Listed, type Query, type Row } from "./follow.ts";

const LOADING: Listed<never> = { items: [], isLoading: true };
const NOTHING: Listed<never> = { items: [] };

/** The objects that the query selects, as they change. With no resource, nothing is asked for. */
export function useLive<T extends KubeObject>(resource: Resource<T> | undefined, query: Query = {}): Listed<T> {
  const key = resource && JSON.stringify([resource, query]);
  const [state, setState] = useState<{ key: string; listed: Listed<KubeObject> }>();
  useEffect(() => {
    if (!key) return undefined;
    const stopped = new AbortController();
    const asked = JSON.parse(key) as [Resource, Query];
    void new Follower(...asked, stopped.signal, (listed) => setState({ key, listed })).run();
    return () => stopped.abort();
  }, [key]);
  if (!key) return NOTHING;
  return state?.key === key ? (state.listed as Listed<T>) : LOADING;
}

export function useRows(resource: Resource, query: Query): Listed<Row> {
  return useLive(resource as Resource<Row>, { ...query, asTable: true });
}
