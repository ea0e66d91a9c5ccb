// Who is logged in.
import { createContext, useContext } from "react";
import { CONSOLE_PATH } from "../../../model/console.ts";
import { SelfSubjectAccessReview } from "../../../model/generated/authorization-v1.ts";
import { OAuthAccessToken } from "../../../model/generated/openshift-oauth-v1.ts";
import { User } from "../../../model/generated/openshift-user-v1.ts";
import { messageOf } from "../../../model/log.ts";
import { isStatus } from "../../../model/status.ts";
import { toast } from "../shell/toasts.tsx";
import { beginLogin, forgetToken, tokenName } from "./session.ts";
import { client } from "./transport.ts";

export interface Viewer {
  readonly name: string;
  /** It only chooses what to show. The API decides what is allowed. */
  readonly seesCluster: boolean;
}

export const ViewerContext = createContext<Viewer>({ name: "", seesCluster: false });

export function useViewer(): Viewer {
  return useContext(ViewerContext);
}

export async function loadViewer(): Promise<Viewer> {
  const spec = { resourceAttributes: { verb: "list", resource: "pods" } };
  const [user, review] = await Promise.all([
    client.get(User, { name: "~" }),
    client.create(SelfSubjectAccessReview, { metadata: {}, spec }),
  ]);
  return { name: user.metadata.name, seesCluster: review.status?.allowed ?? false };
}

export async function logOut(): Promise<void> {
  forgetToken();
  try {
    await client.delete(OAuthAccessToken, { name: await tokenName() });
  } catch (error) {
    if (!isStatus(error, "Unauthorized", "NotFound"))
      return toast("danger", `This browser has forgotten the login, but could not revoke it: ${messageOf(error)}`);
  }
  await beginLogin(`${CONSOLE_PATH}/`);
}
