import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { emptyCapture } from "./capture.ts";
import { renderHtml } from "./html.ts";
import { answer } from "./report.ts";

test("an object that makes an explainer throw is skipped, and is not called healthy", () => {
  const pod = { apiVersion: "v1", kind: "Pod", namespace: "shop", name: "odd" };
  const capture = { ...emptyCapture(0), objects: [{ ...pod, metadata: pod, spec: null, status: null }] };
  const skipped = [{ source: "Pod shop/odd", reason: expect.stringContaining("could not be examined") }];
  expect(answer(capture, {})).toMatchObject({ examined: 1, skipped });
  expect(answer(capture, { object: pod })).toMatchObject({ verdict: "unknown", skipped });
});

test("markup in any text of a report stays text on its page, whose policy allows only its own style", () => {
  const text = '"><img src=x>';
  const object = { apiVersion: "v1", kind: text, namespace: text, name: text };
  const evidence = [
    { type: "field", object, path: text, value: text },
    { type: "log", source: text, lines: [text] },
    { type: "event", object, reason: text, message: text, at: text, count: 1 },
  ];
  const finding = {
    verdict: "stuck",
    chain: [{ object, reason: text, says: text, evidence }],
    affected: [object, object],
    waiting: { helps: "no", note: text },
    fixes: [{ summary: text, command: text, risk: "low", caution: text }],
    collect: [text],
  };
  const skipped = [{ source: text, reason: text }];
  const page = renderHtml({ ...answer(emptyCapture(0), { object }), findings: [finding], skipped });
  expect(page).toContain("&#34;&#62;&#60;img src=x&#62;");
  expect(page).not.toMatch(/<img|<script/);
  const hash = createHash("sha256")
    .update(/<style>(.*)<\/style>/s.exec(page)[1])
    .digest("base64");
  expect(page).toContain(`default-src 'none'; style-src 'sha256-${hash}';`);
});
