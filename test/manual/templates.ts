// The tour's section on templates, with small ones of our own under the names of OpenShift's. e2e/tour.test.ts runs the real ones.
import { expect } from "vitest";
import { s2iBuilderImage, writeFiles } from "../support/builds.ts";
import { busyboxImage } from "../support/images.ts";
import { poller } from "../support/poll.ts";
import { jenkinsImage } from "../support/stand-ins.ts";

const APP = "cakephp-mysql-example";
const patiently = poller(300_000);

const object = (apiVersion, kind, name, spec?) => ({ apiVersion, kind, metadata: { name }, spec });
const defaultTag = (name) => ({ kind: "ImageStreamTag", namespace: "openshift", name });
const BUILT = { kind: "ImageStreamTag", name: `${APP}:latest` };

/** Its image comes from a trigger. */
function podTemplate(name, container = {}, volumes = undefined) {
  const readinessProbe = { tcpSocket: { port: 8080 }, periodSeconds: 1 };
  const containers = [{ name, image: " ", readinessProbe, ...container }];
  return { metadata: { labels: { name } }, spec: { containers, volumes } };
}

function deploymentConfig(name, from, template, strategy) {
  const imageChangeParams = { automatic: true, containerNames: [name], from };
  const triggers = [{ type: "ConfigChange" }, { type: "ImageChange", imageChangeParams }];
  return object("apps.openshift.io/v1", "DeploymentConfig", name, { replicas: 1, strategy, triggers, template });
}

function deployment(name, from, template, strategy) {
  const triggers = [{ from, fieldPath: `spec.template.spec.containers[?(@.name=="${name}")].image` }];
  return {
    ...object("apps/v1", "Deployment", name, { selector: { matchLabels: { name } }, strategy, template }),
    metadata: { name, annotations: { "image.openshift.io/triggers": JSON.stringify(triggers) } },
  };
}

const exposed = (name) => [
  object("v1", "Service", name, { selector: { name }, ports: [{ port: 8080 }] }),
  object("route.openshift.io/v1", "Route", name, { to: { kind: "Service", name } }),
];

const template = (name, objects, parameters = []) =>
  JSON.stringify({ ...object("template.openshift.io/v1", "Template", name), objects, parameters });

function jenkins() {
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  const pod = podTemplate("jenkins", { volumeMounts: [{ name: "home", mountPath: "/var/lib/jenkins" }] }, [
    { name: "home", persistentVolumeClaim: { claimName: "jenkins" } },
  ]);
  return template("jenkins-persistent", [
    object("v1", "PersistentVolumeClaim", "jenkins", claim),
    deploymentConfig("jenkins", defaultTag("jenkins:2"), pod, { type: "Recreate" }),
    ...exposed("jenkins"),
  ]);
}

function cakes(workload, php, mysql) {
  const pre = { failurePolicy: "Abort", execNewPod: { containerName: APP, command: ["./migrate-database.sh"] } };
  const pod = podTemplate(APP, { env: [{ name: "DATABASE_USER", value: "${DATABASE_USER}" }] });
  const objects = [
    object("image.openshift.io/v1", "ImageStream", APP),
    object("build.openshift.io/v1", "BuildConfig", APP, {
      source: { git: { uri: "${SOURCE_REPOSITORY_URL}" } },
      strategy: { sourceStrategy: { from: defaultTag(php) } },
      output: { to: BUILT },
      triggers: [{ type: "ConfigChange" }, { type: "ImageChange" }],
    }),
    workload(APP, BUILT, pod, { type: "Recreate", recreateParams: { pre } }),
    workload("mysql", defaultTag(mysql), podTemplate("mysql"), { type: "Recreate" }),
    ...exposed(APP),
  ];
  return template(APP, objects, [
    { name: "SOURCE_REPOSITORY_URL", required: true },
    { name: "DATABASE_USER", generate: "expression", from: "user[A-Z]{3}" },
  ]);
}

const withoutGroups = (text) => text.replaceAll(/"\w+\.openshift\.io\/v1"/g, '"v1"');

/** Must come before anything reads the default streams, since an import that failed is not soon tried again. */
export async function pushTemplatesImages(mirror) {
  const Cmd = ["sh", "-c", "trap exit TERM; httpd -f -p 8080 & wait"];
  await mirror.push(jenkinsImage("openshift/origin-jenkins:latest"));
  await mirror.push(s2iBuilderImage("ubi8/php-74:latest"));
  await mirror.push(busyboxImage("sclorg/mysql-80-c8s:latest", { config: { User: "27", Cmd } }));
}

export async function followTemplates({ tour, reader, publish, logIn }) {
  writeFiles(reader.home, {
    "jenkins-persistent.json": jenkins(),
    [`${APP}.json`]: cakes(deployment, "php:7.4-ubi8", "mysql:8.0-el8"),
    "cakephp-2019.json": withoutGroups(cakes(deploymentConfig, "php:7.1", "mysql:5.7")),
  });
  await publish("cakes", {
    "index.html": "cakes\n",
    "migrate-database.sh": '#!/bin/sh\necho "migrated as $DATABASE_USER"\n',
  });
  const pageAt = (host, path = "") => patiently(() => reader.type(`curl -fs http://${host}.apps.localhost/${path}`));

  await tour.through(`-f ${APP}.json`);
  expect(await reader.type(`oc get deployment/${APP} -o jsonpath={.spec.strategy}`)).toBe('{"type":"Recreate"}');
  expect(await tour.through("oc exec")).toMatch(/^migrated as user[A-Z]{3}\n$/);
  await pageAt(`${APP}-shop`).toBe("cakes\n");
  await pageAt("jenkins-shop", "starts").toMatch(/^jenkins-1-/);

  await tour.through("--template");
  const conditionsOf = (name) => patiently(() => reader.type(`oc get ${name} -o jsonpath={.status.conditions}`));
  await conditionsOf(`build/${APP}-1`).toContain("php:7.1");
  await conditionsOf("dc/mysql").toContain("mysql:5.7");
  await logIn("kubeadmin");
  await tour.through("mysql:5.7");
  await pageAt(`${APP}-old-shop`).toBe("cakes\n");
  await patiently(() => reader.type(`oc logs -n old-shop --version=1 dc/${APP}`)).toContain("migrated as user");
  await conditionsOf("-n old-shop dc/mysql").toContain("successfully rolled out");
}
