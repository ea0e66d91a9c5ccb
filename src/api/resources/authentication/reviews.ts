import { timestamp } from "../../../model/clock.ts";
import { SelfSubjectReview, TokenReview } from "../../../model/generated/authentication-v1.ts";
import { badRequest } from "../../../model/status.ts";
import { reviewToken } from "../../auth/tokens.ts";
import type { Kind } from "../../kind.ts";
import { userInfoOf } from "../../user.ts";

export const tokenReviewKind: Kind<TokenReview> = {
  resource: TokenReview,
  verbs: ["create"],
  computed: {
    answer(review, { context }) {
      const { token, audiences } = review.spec;
      if (!token) throw badRequest("token is required for TokenReview in authentication");
      const verdict = reviewToken(token, context, audiences?.length ? audiences : undefined);
      const status =
        "error" in verdict
          ? { user: {}, error: verdict.error }
          : { authenticated: true, user: userInfoOf(verdict.user), audiences: verdict.audiences };
      return { ...review, status };
    },
  },
};

export const selfSubjectReviewKind: Kind<SelfSubjectReview> = {
  resource: SelfSubjectReview,
  verbs: ["create"],
  computed: {
    answer: (review, { context, request }) => ({
      ...review,
      metadata: { creationTimestamp: timestamp(context.clock.nowMs()) },
      status: { userInfo: userInfoOf(request.user) },
    }),
  },
};
