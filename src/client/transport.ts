export interface ClientRequest {
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** With its segments already escaped. */
  readonly path: string;
  readonly query?: Readonly<Record<string, string | number | boolean | undefined>>;
  /** Header names are in lower case. */
  readonly headers?: Readonly<Record<string, string | string[]>>;
  /** Any JSON value. */
  readonly body?: unknown;
  readonly signal?: AbortSignal;
}

/** Carries requests to an API server. A refusal is thrown as a StatusError. What comes back may be frozen and shared. */
export interface Transport {
  /** Resolves to the answer's JSON value, or to its text if it is not JSON. */
  send(request: ClientRequest): Promise<unknown>;
  /** Yields the events of a watch until the server ends it or the signal aborts. */
  stream(request: ClientRequest): AsyncIterable<unknown>;
  close(): void;
}

export function searchParams({ query = {} }: ClientRequest): URLSearchParams {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) params.set(name, String(value));
  }
  return params;
}
