// `sudo npm start`: from a fresh clone to a running cluster with an example on it. Arguments go to `underway up`.
import { attempt, installAndBuild, requireRootOnLinux, typeScript } from "./steps.mjs";
import { installSystemPackages, PRODUCT_PACKAGES } from "./system.mjs";

requireRootOnLinux("npm start");
installAndBuild();
installSystemPackages(PRODUCT_PACKAGES);
process.exitCode = attempt(process.execPath, typeScript("tools/setup/example.ts", ...process.argv.slice(2))) ? 0 : 1;
