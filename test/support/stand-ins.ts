// Stand-ins for the public images that OpenShift's templates name, made of installed programs, and a mirror that has them.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ImageSource } from "../../src/node/images/archive.ts";
import { s2iBuilderImage } from "./builds.ts";
import { busyboxImage, programFiles } from "./images.ts";
import { startRegistry } from "./registry.ts";

const copyOf = (path, name = path.slice(1)) => ({ name, content: readFileSync(path) });

/** A Source builder whose applications run under PHP's own web server, with `mysqli`. */
export function phpImage(name: string): ImageSource {
  const dir = execFileSync("php", ["-n", "-r", "echo PHP_EXTENSION_DIR;"], { encoding: "utf8" });
  const modules = ["mysqlnd", "mysqli"].map((module) => `${dir}/${module}.so`);
  const ini = modules.map((module) => `extension=${module}\n`).join("");
  const files = [
    ...programFiles(["php"], modules),
    { name: "etc/php.ini", content: ini },
    copyOf("/usr/share/zoneinfo/UTC"),
  ];
  const image = s2iBuilderImage(name, { run: "trap exit TERM; php -S 0.0.0.0:8080 & wait", files });
  return { ...image, config: { ...image.config, Env: ["PATH=/bin", "PHPRC=/etc/php.ini"] } };
}

const START_MARIADB = `options="--no-defaults --datadir=/var/lib/mysql/data --socket=/tmp/socket --skip-name-resolve"
options="$options --innodb-log-file-size=8M --innodb-buffer-pool-size=16M --innodb-flush-method=nosync"
{ echo "CREATE DATABASE IF NOT EXISTS mysql;"; echo "USE mysql;"; cat /system-tables.sql; } | mariadbd $options --bootstrap
cat >/tmp/init.sql <<END
CREATE DATABASE \\\`$MYSQL_DATABASE\\\`;
GRANT ALL ON \\\`$MYSQL_DATABASE\\\`.* TO '$MYSQL_USER' IDENTIFIED BY '$MYSQL_PASSWORD';
END
exec mariadbd $options --init-file=/tmp/init.sql`;

/** MariaDB, which makes the database and the user that the templates' variables name, as any uid. */
export function mysqlImage(name: string): ImageSource {
  const tables = ["mariadb/mariadb", "mysql/mysql"].map((start) => `/usr/share/${start}_system_tables.sql`);
  const files = [
    ...programFiles(["mariadbd", "mariadb"]),
    { name: "bin/mysql", type: "symlink", linkname: "mariadb" },
    copyOf(tables.find(existsSync), "system-tables.sql"),
  ];
  return busyboxImage(name, { files, config: { User: "27", Cmd: ["sh", "-ec", START_MARIADB] } });
}

/** Serves its home directory, in which `starts` has a line for each pod that has run. */
export function jenkinsImage(name: string): ImageSource {
  const script = "cd /var/lib/jenkins; touch login; hostname >>starts; trap exit TERM; httpd -f -p 8080 & wait";
  return busyboxImage(name, { config: { User: "1001", Cmd: ["sh", "-ec", script] } });
}

/**
 * A registry on loopback that takes the place of the public ones, which are then never contacted. Only the cluster's pull
 * secret opens it. `quay.io/a/b` is its repository `a/b`.
 */
export async function startMirror(cluster) {
  const mirror = await startRegistry();
  const rules = ["registry.access.redhat.com", "quay.io", "docker.io"].map((source) => ({
    source,
    mirrors: [mirror.host],
    mirrorSourcePolicy: "NeverContactSource",
  }));
  const set = (kind, spec) => ({ apiVersion: "config.openshift.io/v1", kind, metadata: { name: "stand-ins" }, spec });
  const metadata = { namespace: "openshift-config", name: "pull-secret" };
  await cluster.apply(
    { apiVersion: "v1", kind: "Secret", ...mirror.pullSecret(), metadata },
    set("ImageTagMirrorSet", { imageTagMirrors: rules }),
    set("ImageDigestMirrorSet", { imageDigestMirrors: rules }),
  );
  return mirror;
}

/** Makes a tar that never gets through its files, and returns its directory, for PATH. */
export function stallingTar(parent) {
  const bin = join(parent, "stalling");
  mkdirSync(bin);
  const script = '#!/bin/sh\n[ "$1" != --version ] || exec echo GNU tar\nwhile echo; do sleep 0.1 >&- 2>&-; done\n';
  writeFileSync(join(bin, "tar"), script, { mode: 0o755 });
  return bin;
}
