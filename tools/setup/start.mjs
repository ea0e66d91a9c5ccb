// `npm start`: from a fresh clone to a running cluster with an example on it. Arguments go to `underway up`.
import { attempt, installAndBuild, isRoot, requireLinux, typeScript } from "./steps.mjs";
import { installSystemPackages, PRODUCT_PACKAGES, ROOTLESS_PACKAGES } from "./system.mjs";

requireLinux("npm start");
installAndBuild();
installSystemPackages(isRoot ? PRODUCT_PACKAGES : ROOTLESS_PACKAGES);
process.exitCode = attempt(process.execPath, typeScript("tools/setup/example.ts", ...process.argv.slice(2))) ? 0 : 1;
