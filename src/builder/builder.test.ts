import { execFileSync } from "node:child_process";
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { packTar } from "../node/images/archive.ts";
import { unpack } from "./archive.ts";
import { assignments, edit, imagesOf, literal, shellWord, userWord } from "./dockerfile.ts";
import { contextDirOf, copyKeys, inside, readText, write } from "./files.ts";
import { copyFromImage } from "./image-content.ts";
import { parseEnvironment, parseIgnore } from "./s2i-files.ts";

function scratch() {
  const dir = mkdtempSync(join(tmpdir(), "builder-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const root = join(dir, "root");
  mkdirSync(root);
  const unpackBytes = (bytes) => {
    writeFileSync(join(dir, "upload"), bytes);
    return unpack(join(dir, "upload"), root);
  };
  return { dir, root, unpackBytes };
}

const PROGRAM = [
  { name: "./", type: "directory" },
  { name: "bin/run", content: "go", mode: 0o4755 },
  { name: "start", type: "symlink", linkname: "bin/run" },
];

test.each(["tar", "gzip", "zip"])("an upload as %s keeps its links and modes, but no set-id bit", async (format) => {
  const { root, unpackBytes } = scratch();
  const tar = await packTar(PROGRAM);
  const zip = async () => {
    const source = scratch();
    await source.unpackBytes(tar);
    execFileSync("zip", ["-qry", "../all.zip", "."], { cwd: source.root });
    return readFileSync(join(source.dir, "all.zip"));
  };
  await unpackBytes(format === "zip" ? await zip() : format === "gzip" ? gzipSync(tar) : tar);
  expect(readFileSync(join(root, "bin/run"), "utf8")).toBe("go");
  expect(statSync(join(root, "bin/run")).mode & 0o7700).toBe(0o700);
  expect(readlinkSync(join(root, "start"))).toBe("bin/run");
});

test("nothing in an upload is written outside its folder", async () => {
  const { dir, root, unpackBytes } = scratch();
  await unpackBytes(
    await packTar([
      { name: "up", type: "symlink", linkname: ".." },
      { name: "up/through", content: "1" },
      { name: "over", type: "symlink", linkname: join(dir, "victim") },
      { name: "over", content: "2" },
      { name: "/absolute", content: "3" },
    ]),
  );
  expect(readdirSync(root)).toEqual(["absolute", "over", "through", "up"]);
  await expect(unpackBytes(await packTar([{ name: "a/../../b" }]))).rejects.toThrow("lies outside");
  await expect(unpackBytes(await packTar([{ name: "c", type: "link", linkname: "../upload" }]))).rejects.toThrow(
    "ENOENT",
  );
  expect(readdirSync(dir)).toEqual(["root", "upload"]);
});

test("an upload that is empty, cut short or no archive is refused", async () => {
  const { unpackBytes } = scratch();
  const tar = await packTar([{ name: "big", content: "x".repeat(5000) }]);
  await expect(unpackBytes("")).rejects.toThrow("empty");
  for (const bytes of [tar.subarray(0, 2000), gzipSync(tar).subarray(0, 60), "text", "text\n".repeat(500)]) {
    await expect(unpackBytes(bytes)).rejects.toThrow(/end of|Invalid tar/i);
  }
});

test("links in the source and in an image lead no input out of them", async () => {
  const { dir, root } = scratch();
  const [outside, image] = [join(dir, "outside"), { name: "tools", root: join(dir, "image") }];
  const victim = write(join(outside, "victim"), "untouched");
  write(join(dir, "secret/victim"), "key");
  write(join(image.root, "files/conf"), "copied");
  for (const place of [root, image.root]) symlinkSync(outside, join(place, "out"));
  symlinkSync(victim, join(root, "conf"));
  symlinkSync("../outside", join(root, "up"));
  const copy = (sourcePath, destinationDir) =>
    copyFromImage(image, { sourcePath, destinationDir }, root, async (args) =>
      execFileSync("busybox", ["cp", ...args]),
    );

  for (const path of ["conf", "up/victim", "../outside/victim"]) expect(readText(inside(root, path))).toBe("");
  for (const destinationDir of ["out", "up", "../outside"]) {
    copyKeys(join(dir, "secret"), root, destinationDir);
    await copy("/files", destinationDir);
  }
  await copy("/files/.", ".");
  await expect(copy("/out/victim", ".")).rejects.toThrow("does not exist in tools");
  expect([readdirSync(outside), readText(victim)]).toEqual([["victim"], "untouched"]);
  expect(["conf", "outside/victim"].map((path) => readText(join(root, path)))).toEqual(["copied", "key"]);
});

test("a context directory is inside the source, wherever its links point", () => {
  const { dir, root } = scratch();
  for (const path of [join(root, "app"), join(dir, "outside")]) mkdirSync(path);
  const links = { own: "/app", absolute: join(dir, "outside"), relative: "../outside" };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(root, name));
  const contextAt = (contextDir) => contextDirOf({ spec: { source: { contextDir } } }, root);
  for (const name of ["absolute", "relative", "../outside"]) expect(() => contextAt(name)).toThrow("does not exist");
  expect(contextAt("own")).toBe(join(root, "app"));
});

test("no value, path or user adds a line or a command to a generated Dockerfile", () => {
  expect(assignments("LABEL", [['a"\nRUN x', literal("b\\\nRUN y")]])).toEqual([
    String.raw`LABEL "a\"\nRUN x"="b\\\nRUN y"`,
  ]);
  const path = "/it's; echo $(echo no)/run";
  expect(execFileSync("sh", ["-c", `echo ${shellWord(path)}`], { encoding: "utf8" })).toBe(`${path}\n`);
  expect(() => shellWord("/a\nRUN x")).toThrow("control character");
  expect(["1001", "app:0"].map(userWord)).toEqual(["1001", "app:0"]);
  for (const user of ["0\nRUN x", "0 --from=other"]) expect(() => userWord(user)).toThrow("is not a user");
});

const STAGES = `ARG BASE=golang
ARG TAG
from --platform=linux/amd64 \${BASE}:\${TAG:-1} as Compile
RUN echo \\
# a comment

  FROM nowhere
RUN cat <<END
FROM neither
END
FROM compile AS test
FROM runtime
COPY --from=0 /a /a
COPY --from=tools /b /b`;

test("the images to pull are those of FROM and COPY, with arguments filled in and without stages", () => {
  expect(imagesOf(STAGES, new Map())).toEqual(["golang:1", "runtime", "tools"]);
  expect(imagesOf(STAGES.replaceAll("\n", "\r\n"), new Map([["TAG", "2"]]))).toEqual(["golang:2", "runtime", "tools"]);
  expect(imagesOf("# escape=`\nFROM `\n a\nRUN dir c:\\\nFROM b", new Map())).toEqual(["a", "b"]);
});

test("a Dockerfile gets its last image replaced, and the variables in every stage", () => {
  const changes = {
    from: "new",
    aliases: new Map([["tools", "other"]]),
    env: [["A", literal('"$1"')]],
    appended: ["USER 1"],
  };
  const env = 'ENV "A"="\\"\\$1\\""';
  expect(edit("FROM a AS b\nRUN x \\\n y\nFROM c AS d\nCOPY --from=tools e f\n", changes)).toBe(
    `FROM a AS b\n${env}\nRUN x \\\n y\nFROM new AS d\n${env}\nCOPY --from=other e f\nUSER 1\n`,
  );
  expect(() => edit("# FROM a\n", changes)).toThrow("no FROM instruction");
});

test(".s2i/environment is read line by line, whatever ends the lines", () => {
  expect(parseEnvironment("# note\r\nA = b=c \r\n\r\nnothing\rEMPTY=\r\n")).toEqual([
    ["A", '"b=c"'],
    ["EMPTY", '""'],
  ]);
});

test("in .s2iignore the last line that matches decides, and a star stays within a name", () => {
  const isIgnored = parseIgnore("*.md\r\n!README.md\r\n/docs/\r\n*/tmp?\r\nc++[0-9]\r\n");
  const paths = ["a.md", "README.md", "sub/a.md", "amd", "docs", "sub/tmp1", "tmp1", "c++1"];
  expect(paths.filter(isIgnored)).toEqual(["a.md", "docs", "sub/tmp1", "c++1"]);
});
