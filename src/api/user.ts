import type { UserInfo } from "../model/generated/authentication-v1.ts";
import { clone } from "../model/json.ts";

export interface User {
  readonly name: string;
  readonly uid?: string;
  readonly groups: readonly string[];
  readonly extra?: Readonly<Record<string, readonly string[]>>;
  /** Who really sent the request, if they asked to act as this user. */
  readonly impersonator?: User;
}

/** A user as reviews, webhooks and the audit log show one. */
export function userInfoOf({ name, uid, groups, extra }: User): UserInfo {
  return clone({ username: name, uid, groups: groups.length > 0 ? groups : undefined, extra }) as UserInfo;
}
