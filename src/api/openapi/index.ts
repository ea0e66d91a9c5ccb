import { perServer, type Endpoint } from "../context.ts";

const publisherOf = perServer(async (context) => (await import("./publisher.ts")).createPublisher(context.kinds));

/** Describes the kinds served, at `/openapi/v2` and below `/openapi/v3`. */
export const openApiEndpoint: Endpoint = (request, context) => {
  if (request.method !== "GET" || !request.path.startsWith("/openapi/")) return undefined;
  return publisherOf(context).then((publish) => publish(request));
};
