import type { Status, StatusDetails } from "./generated/meta-v1.ts";
import { isJsonObject } from "./json.ts";
import { qualifiedName, type Resource } from "./object.ts";

const CODES = {
  BadRequest: 400,
  Unauthorized: 401,
  Forbidden: 403,
  NotFound: 404,
  MethodNotAllowed: 405,
  NotAcceptable: 406,
  AlreadyExists: 409,
  Conflict: 409,
  Expired: 410,
  Gone: 410,
  RequestEntityTooLarge: 413,
  UnsupportedMediaType: 415,
  Invalid: 422,
  TooManyRequests: 429,
  InternalError: 500,
  ServiceUnavailable: 503,
  Timeout: 504,
} as const;

export type StatusReason = keyof typeof CODES;

export const SUCCESS: Readonly<Status> = { kind: "Status", apiVersion: "v1", metadata: {}, status: "Success" };

/** A refusal by the API, as the server throws it and as a client receives it. */
export class StatusError extends Error {
  override readonly name = "StatusError";
  readonly status: Status & { code: number };

  constructor(status: Status & { code: number }) {
    super(status.message);
    this.status = { kind: "Status", apiVersion: "v1", metadata: {}, status: "Failure", ...status };
  }
}

export function statusError(reason: StatusReason, message: string, details?: StatusDetails): StatusError {
  return new StatusError({ message, reason, details, code: CODES[reason] });
}

/** Whether an error is the API's refusal for one of these reasons. */
export function isStatus(error: unknown, ...reasons: StatusReason[]): error is StatusError {
  return error instanceof StatusError && reasons.some((reason) => error.status.reason === reason);
}

/** The refusal that an HTTP answer stands for. */
export function refusalIn(code: number, body: string): StatusError {
  try {
    const status: unknown = JSON.parse(body);
    if (isJsonObject(status) && status["kind"] === "Status") return new StatusError({ ...status, code });
  } catch {
    // A proxy in front of the server, or a path that it does not serve, answers in plain text.
  }
  return new StatusError({
    code,
    reason: code === 404 ? "NotFound" : undefined,
    message: body.trim() || `HTTP status ${code}`,
  });
}

type Named = Pick<Resource, "group" | "plural">;

function detailsOf({ group, plural }: Named, name: string | undefined): StatusDetails {
  return { name: name || undefined, group: group || undefined, kind: plural };
}

// Clients and scripts match the wording of these messages, so it is upstream's.

export function badRequest(message: string): StatusError {
  return statusError("BadRequest", message);
}

export function tooLarge(limit: string): StatusError {
  return statusError("RequestEntityTooLarge", `Request entity too large: ${limit}`);
}

export function notFound(resource: Named, name: string): StatusError {
  return statusError("NotFound", `${qualifiedName(resource)} "${name}" not found`, detailsOf(resource, name));
}

export function alreadyExists(resource: Named, name: string): StatusError {
  return statusError("AlreadyExists", `${qualifiedName(resource)} "${name}" already exists`, detailsOf(resource, name));
}

export function conflict(resource: Named, name: string, cause: string): StatusError {
  const message = `Operation cannot be fulfilled on ${qualifiedName(resource)} "${name}": ${cause}`;
  return statusError("Conflict", message, detailsOf(resource, name));
}

export function forbidden(resource: Named, name: string | undefined, cause: string): StatusError {
  const subject = name ? `${qualifiedName(resource)} "${name}"` : qualifiedName(resource);
  return statusError("Forbidden", `${subject} is forbidden: ${cause}`, detailsOf(resource, name));
}

const STORE_UNAVAILABLE = "StoreUnavailable";

/** This server cannot reach its store. Another server may. */
export function storeUnavailable(message: string): StatusError {
  return statusError("ServiceUnavailable", message, { causes: [{ reason: STORE_UNAVAILABLE, message }] });
}

export function isStoreUnavailable(error: unknown): boolean {
  return isStatus(error, "ServiceUnavailable") && error.status.details?.causes?.[0]?.reason === STORE_UNAVAILABLE;
}

export function internalError(cause: string): StatusError {
  return statusError("InternalError", `Internal error occurred: ${cause}`, { causes: [{ message: cause }] });
}
