import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import { afterEach, beforeEach, expect, test } from "vitest";
import { busyboxImage, writeBusyboxArchive } from "../../../test/support/images.ts";
import { mountOverlay, unmountAllUnder } from "../../linux/mount.ts";
import { systemClock } from "../../model/clock.ts";
import { silentLog } from "../../model/log.ts";
import { buildImage, packTar, writeImageArchive } from "./archive.ts";
import { addLayer } from "./ingest.ts";
import { Layout } from "./layout.ts";
import { listImages, loadImageArchive } from "./load.ts";
import { digestOf } from "../../client/registry/manifest.ts";
import { openImages } from "./store.ts";
import { unpackLayer } from "./unpack.ts";

let root, store, stop;
beforeEach(() => {
  root = fs.mkdtempSync(join(tmpdir(), "load-"));
  store = join(root, "images");
  stop = new AbortController();
});
afterEach(async () => {
  stop.abort();
  await unmountAllUnder(root);
  fs.rmSync(root, { recursive: true });
});

async function load(...layers) {
  await writeImageArchive(join(root, "image.tar"), [{ name: "test:1", layers }]);
  return (await loadImageArchive(store, join(root, "image.tar")))[0];
}
const file = (name, content = name) => ({ name, content });
const symlink = (name, linkname) => ({ name, type: "symlink", linkname });
const written = (name, content) => (fs.writeFileSync(join(root, name), content), join(root, name));

test("a running node is told of a load, and of a tag that moves", async () => {
  const images = openImages({ dir: store, clock: systemClock, log: silentLog, signal: stop.signal });
  expect(images.find("test:1")).toBeUndefined();
  for (const content of ["first", "second"]) {
    const seen = new Promise((resolve) =>
      images.subscribe(() => images.find("test:1")?.sizeBytes === content.length && resolve(images.find("test:1"))),
    );
    const loaded = await load([file("a", content)]);
    expect(await seen).toMatchObject({ id: loaded.id, names: ["docker.io/library/test:1", loaded.repoDigest] });
  }
  expect(listImages(store)).toHaveLength(2);
});

test("a layer is refused past its limits, and nothing of it stays", async () => {
  const unpack = async (name, entries, trailer = []) =>
    unpackLayer(Readable.from([await packTar(entries), ...trailer]), join(root, name), { bytes: 10_000, entries: 3 });
  const files = (...names) => names.map((name) => file(name));
  expect(await unpack("within", files("a", "b", "c"))).toBe(3);
  await expect(unpack("many", files("a", "b", "c", "d"))).rejects.toThrow("more than the limit of 3 entries");
  await expect(unpack("implied", files("a/b/c/d", "e"))).rejects.toThrow("more than the limit of 3 entries");
  await expect(unpack("padded", files("a"), [Buffer.alloc(10_000)])).rejects.toThrow("the limit of 10000 bytes");
  const extension = (await packTar([{ name: "a", pax: { comment: "x".repeat(600_000) } }])).subarray(0, -3 * 512);
  const extended = Readable.from([extension, extension, await packTar(files("a"))]);
  await expect(unpackLayer(extended, join(root, "extended"))).rejects.toThrow("a tar header is too large");

  // A header alone shows it.
  const huge = await packTar([{ name: "huge", pax: { size: String(129 * 2 ** 30) } }]);
  const layout = new Layout(store);
  const staging = dirname(layout.stagingPath());
  fs.mkdirSync(staging, { recursive: true });
  await expect(addLayer(layout, digestOf(huge), Readable.from([huge]))).rejects.toThrow(`limit of ${2 ** 37} bytes`);
  expect(fs.readdirSync(staging)).toEqual([]);
});

test("an archive may be compressed, and be loaded twice at once", async () => {
  const plain = fs.readFileSync(await writeBusyboxArchive(root, [busyboxImage(), busyboxImage("other")]));
  const zstd = execFileSync("zstd", { input: plain, maxBuffer: Infinity });
  const files = [written("a.tgz", gzipSync(plain)), written("b.tar.zst", zstd)];
  for (const [{ names }] of await Promise.all(files.map((path) => loadImageArchive(store, path)))) {
    expect(names).toEqual(["docker.io/library/other:latest", "localhost/busybox:1"]);
  }
  expect(execFileSync(join(listImages(store)[0].layerDirs[0], "bin/echo"), ["hello"], { encoding: "utf8" })).toBe(
    "hello\n",
  );
  expect(fs.readdirSync(join(store, "staging"))).toEqual([]);
});

test("an OCI archive's image is named by its annotation, or after the file", async () => {
  const { configuration, tars } = await buildImage({ name: "", layers: [[file("a")]] });
  const layer = gzipSync(tars[0]);
  const describe = (content) => ({ digest: digestOf(content), size: content.length });
  const manifest = Buffer.from(JSON.stringify({ config: describe(configuration), layers: [describe(layer)] }));
  const manifests = ["quay.test/a/b:1", "v2"].map((name) => ({
    ...describe(manifest),
    annotations: { "org.opencontainers.image.ref.name": name },
  }));
  const blobs = [configuration, layer, manifest].map((blob) =>
    file(`./blobs/${digestOf(blob).replace(":", "/")}`, blob),
  );
  const archive = written(
    "My App.oci.tar",
    await packTar([...blobs, file("index.json", JSON.stringify({ manifests }))]),
  );
  const [image] = await loadImageArchive(store, archive);
  expect(image.names).toEqual(["localhost/my-app:v2", "quay.test/a/b:1"]);
  expect(image.repoDigest).toContain(digestOf(manifest));
});

test("a bad archive is refused with its cause, and adds no image", async () => {
  await writeImageArchive(join(root, "good.tar"), [{ name: "test:1", layers: [[file("a", "genuine")]] }]);
  const good = fs.readFileSync(join(root, "good.tar"));
  const cases = [
    ["hello", "it is not a tar archive"],
    [await packTar([file("etc/passwd")]), "neither manifest.json nor index.json"],
    [good.subarray(0, 2000), "cut short"],
    [gzipSync(good).subarray(0, 100), "gzip data is damaged or cut short"],
    [Buffer.from(good.toString("latin1").replace("genuine", "changed"), "latin1"), "should have digest"],
    [Buffer.from("fd377a585a00", "hex"), "compressed with xz"],
  ];
  for (const [content, cause] of cases)
    await expect(loadImageArchive(store, written("bad", content))).rejects.toThrow(cause);
  await expect(loadImageArchive(store, join(root, "none"))).rejects.toThrow("there is no such file");
  expect([listImages(store), fs.readdirSync(join(store, "layers"))]).toEqual([[], []]);
});

test("overlayfs shows the layers with their whiteouts applied", async () => {
  const repeated = [file("repeated")];
  const { layerDirs } = await load(
    repeated,
    ["gone", "kept", "opaque/old", "tree/old", "remade/old", "late/old", ".wh.repeated"].map((name) => file(name)),
    [
      ".wh.gone",
      "opaque/new",
      "opaque/.wh..wh..opq",
      ".wh.tree",
      ".wh.remade",
      "remade/new",
      "late/new",
      ".wh.late",
    ].map((name) => file(name)),
    repeated,
  );
  const [merged, upperDir, workDir] = ["merged", "upper", "work"].map((name) => fs.mkdtempSync(join(root, name)));
  await mountOverlay(merged, { lowerDirs: layerDirs.toReversed(), upperDir, workDir });
  expect(fs.readdirSync(merged, { recursive: true }).toSorted().join(" ")).toBe(
    "kept late late/new opaque opaque/new remade remade/new repeated",
  );
});

test("a layer's attributes do not instruct overlayfs", async () => {
  const opaque = { name: "dir/", type: "directory", pax: { "SCHILY.xattr.trusted.overlay.opaque": "y" } };
  const { layerDirs } = await load([file("dir/old")], [opaque, file("dir/new")]);
  const [merged, upperDir, workDir] = ["merged", "upper", "work"].map((name) => fs.mkdtempSync(join(root, name)));
  await mountOverlay(merged, { lowerDirs: layerDirs.toReversed(), upperDir, workDir });
  expect(fs.readdirSync(join(merged, "dir")).toSorted()).toEqual(["new", "old"]);
});

test("nothing in a layer reaches outside it", async () => {
  const outside = fs.mkdtempSync(join(root, "outside"));
  const victim = join(outside, "victim");
  fs.writeFileSync(victim, "untouched", { mode: 0o600 });
  const { layerDirs } = await load([
    symlink("absolute", outside),
    file("absolute/one"),
    symlink("relative", `../../../../../../../..${outside}`),
    file("relative/two"),
    file("relative/.wh.victim"),
    { ...symlink("replaced", victim), uid: 7 },
    file("replaced"),
    { name: "swapped/", type: "directory" },
    symlink("swapped", outside),
    file("swapped/three"),
    file(`${outside}/four`),
  ]);
  expect(fs.readdirSync(join(layerDirs[0], outside)).toSorted()).toEqual(["four", "one", "three", "two", "victim"]);
  await expect(load([file("a/../../escape")])).rejects.toThrow("outside the layer");
  await expect(load([file("a/.wh...")])).rejects.toThrow("names no file");
  await expect(load([symlink("loop", "loop"), file("loop/a")])).rejects.toThrow("too many levels");
  const hardLink = (linkname) => ({ name: "hard", type: "link", linkname });
  await expect(load([hardLink(`../../../../..${victim}`)])).rejects.toThrow("outside the layer");
  await expect(load([symlink("out", outside), hardLink("out/victim")])).rejects.toThrow("not in its layer");
  expect([fs.readdirSync(outside), fs.readFileSync(victim, "utf8")]).toEqual([["victim"], "untouched"]);
  expect(fs.statSync(victim)).toMatchObject({ uid: 0, nlink: 1, mode: 0o100600 });
});

test("an archive's manifest, links and digests name nothing outside it", async () => {
  const { configuration, tars } = await buildImage({ name: "test:1", layers: [[file("a")]] });
  const outside = written("layer.tar", tars[0]);
  const loadWith = async (layer, config = configuration) => {
    const manifest = file("manifest.json", JSON.stringify([{ Config: "config", Layers: [layer] }]));
    const members = [manifest, file("config", config), file("own", tars[0]), symlink("link", outside)];
    return loadImageArchive(store, written("image.tar", await packTar(members)));
  };
  for (const layer of [outside, "../layer.tar", "link"])
    await expect(loadWith(layer)).rejects.toThrow("missing from the archive");
  const astray = String(configuration).replace(digestOf(tars[0]), "sha256:../..");
  await expect(loadWith("own", astray)).rejects.toThrow("lists no layers");
  expect(await loadWith("own")).toHaveLength(1);
});

test.for(["posix", "gnu"])("what tar packs in %s format comes out the same", async (format) => {
  const source = fs.mkdtempSync(join(root, "source"));
  const shell = (script, cwd) => execFileSync("sh", ["-ec", script], { cwd, encoding: "latin1" });
  shell(
    `long=$(printf 'x%.0s' $(seq 120)); mkdir -p $long/$long; echo deep >$long/$long/é; ln -s $long/$long/é link
     echo odd >"$(printf 'a\\377b')"; mkfifo pipe; mknod device c 300 70000; mkdir -m 1777 tmp
     echo run >program; chown 1000650000:1000650001 program; chmod 4750 program; ln program hard
     setcap cap_net_raw,cap_setuid,cap_setgid,cap_sys_admin+ep program; find . -exec touch -h -d @1700000000 {} +`,
    source,
  );
  const extras = format === "posix" ? "--xattrs --xattrs-include='*'" : "";
  shell(`tar --format=${format} ${extras} -cf ../layer.tar .`, source);
  const layout = new Layout(store);
  layout.create();
  const diffId = digestOf(fs.readFileSync(join(root, "layer.tar")));
  await addLayer(layout, diffId, fs.createReadStream(join(root, "layer.tar"), { highWaterMark: 700 }));
  const listing = `find . -exec stat -c '%N %f %u %g %h %t %T %Y' {} + | sort; cat program link; ${extras && "getcap program"}`;
  expect(shell(listing, join(layout.layerPath(diffId), "fs"))).toBe(shell(listing, source));
});

test("a store from a newer release is named as such", async () => {
  await load([file("a")]);
  fs.writeFileSync(new Layout(store).recordPath("docker.io/library/test:1"), '{"version": 2}');
  expect(() => listImages(store)).toThrow("needs a newer release");
});
