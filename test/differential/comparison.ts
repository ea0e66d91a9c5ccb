// Sends each request to both servers, and keeps what differs.
import { differences } from "./compare.ts";
import { KNOWN_DIFFERENCES } from "./known-differences.ts";

const shortened = (value) => (JSON.stringify(value) ?? "nothing").replace(/^(.{3000}).+/s, "$1...");

export class Comparison {
  compared = 0;
  /** How often each known difference was met, by its name. */
  excused = new Map();
  #findings = [];

  constructor(servers) {
    this.servers = servers;
  }

  /** A `body` that is a function gets the name of the server, for an object that must hold that server's own values. */
  async send(request) {
    const ask = (side) => {
      const body = typeof request.body === "function" ? request.body(side) : request.body;
      return this.servers[side]({ ...request, body });
    };
    const [upstream, underway] = await Promise.all([ask("upstream"), ask("underway")]);
    return { upstream, underway };
  }

  /** Resolves to both answers, whether both `accepted` the request, and whether the outcome `isAlike` enough to build on. */
  async compare(context, asked) {
    const answers = await this.send(asked);
    const isPerServer = typeof asked.body === "function";
    const request = { ...asked, isPerServer, body: isPerServer ? asked.body("upstream") : asked.body };
    const exchange = { ...context, request, ...answers };
    const unknown = [];
    let isAlike = true;
    for (const difference of differences(request, answers)) {
      const known = KNOWN_DIFFERENCES.find(({ matches }) => matches(difference, exchange));
      if (known) this.excused.set(known.name, (this.excused.get(known.name) ?? 0) + 1);
      else unknown.push(difference);
      isAlike &&= known?.isLasting === true;
    }
    this.compared++;
    if (unknown.length > 0) this.#findings.push({ ...exchange, differences: unknown });
    return { ...answers, isAlike, accepted: answers.upstream.code < 300 && answers.underway.code < 300 };
  }

  /** Those since the last call. */
  takeFindings() {
    return this.#findings.splice(0);
  }
}

export function describeFinding({ seed, source, step, request, upstream, underway, differences }) {
  return [
    `Seed ${seed}, ${source}: ${step}`,
    ...differences.map(
      (found) =>
        `  ${found.aspect} ${found.at}: upstream ${shortened(found.upstream)}, Underway ${shortened(found.underway)}`,
    ),
    `  request:  ${request.method} ${request.path} ${request.type ?? ""} ${shortened(request.body)}`,
    `  upstream: ${upstream.code} ${shortened(upstream.body)}`,
    `  Underway: ${underway.code} ${shortened(underway.body)}`,
  ].join("\n");
}
