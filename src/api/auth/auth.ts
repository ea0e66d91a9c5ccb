import type { User } from "../user.ts";

/** What a request asks to do. */
export type Access =
  | {
      readonly verb: string;
      readonly group: string;
      readonly version: string;
      /** The plural name. */
      readonly resource: string;
      readonly subresource?: string;
      readonly namespace?: string;
      /** For a list or a watch, the name that its field selector pins. */
      readonly name?: string;
      readonly fieldSelector?: string;
      readonly labelSelector?: string;
    }
  | { readonly verb: string; readonly path: string };

export interface Verdict {
  readonly allowed: boolean;
  readonly reason?: string;
}

export interface Credentials {
  readonly certificate?: {
    readonly commonName: string;
    readonly organizations: readonly string[];
    /** The hash of its key, which the client has proved to hold. */
    readonly keyId?: string;
    /** The hash of the whole certificate, by which an audit can tell one credential from another. */
    readonly sha256?: string;
    /** It has expired, or the cluster's CA did not sign it: its names are only a claim. */
    readonly isUnverified?: boolean;
  };
  /** Names and values in turn, as they were sent, so that repeated impersonation headers stay apart. */
  readonly rawHeaders: readonly string[];
}

export interface Auth {
  /** Who is asking, after impersonation. Without credentials that is `system:anonymous`. Throws a 401 or a 403. */
  authenticate(credentials: Credentials): Promise<User>;
  authorize(user: User, access: Access): Verdict;
  /** Throws upstream's 403 unless the access is allowed. */
  require(user: User, access: Access): void;
}

/** Browsers cannot set headers on a WebSocket, so they offer the token as a subprotocol. */
export const TOKEN_PROTOCOL = "base64url.bearer.authorization.k8s.io.";
