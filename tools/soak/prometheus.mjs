// Prometheus discovers pods, Services, Endpoints and nodes, and drops every target, so that it scrapes nothing.
// Its endpointslice role is left out: 2.34 asks for v1beta1, which Kubernetes 1.34 does not serve.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { APP, NAMESPACE } from "./workload.mjs";

const ADDRESS = "127.0.0.1:9090";

export const prometheus = {
  name: "prometheus",
  reads: { "": ["pods", "services", "endpoints", "nodes"] },
  objects: [],

  command(dir, kubeconfig) {
    const jobs = ["pod", "service", "endpoints", "node"].map((role) => ({
      job_name: role,
      kubernetes_sd_configs: [{ role, kubeconfig_file: kubeconfig }],
      relabel_configs: [{ action: "drop" }],
    }));
    writeFileSync(join(dir, "prometheus.json"), JSON.stringify({ scrape_configs: jobs }));
    return [
      "prometheus",
      `--config.file=${join(dir, "prometheus.json")}`,
      `--storage.tsdb.path=${join(dir, "prometheus")}`,
      `--web.listen-address=${ADDRESS}`,
      // Only this level logs each list, and the end of each watch.
      "--log.level=debug",
    ];
  },

  async sees() {
    const { data } = await (await fetch(`http://${ADDRESS}/api/v1/targets?state=dropped`)).json();
    const targets = data.droppedTargets.map(({ discoveredLabels }) => discoveredLabels);
    const values = (job, label) =>
      targets.filter((labels) => labels.job === job).flatMap((labels) => labels[`__meta_kubernetes_${label}`] ?? []);
    return {
      pods: values("pod", "pod_name"),
      endpoints: values("endpoints", "pod_ip"),
      services: values("service", "service_name").filter((name) => name === APP),
      nodes: values("node", "node_name"),
    };
  },

  shouldSee({ pods, nodes }) {
    return {
      pods: pods.map(({ metadata }) => metadata.name),
      endpoints: pods.filter(({ metadata }) => metadata.namespace === NAMESPACE).map(({ status }) => status.podIP),
      services: [APP],
      nodes: nodes.map(({ metadata }) => metadata.name),
    };
  },

  /** Its own counts. An answer of the API other than 200 is an error. */
  async tally(program) {
    const metrics = await (await fetch(`http://${ADDRESS}/metrics`)).text();
    const sum = (pattern) => [...metrics.matchAll(pattern)].reduce((total, [, value]) => total + Number(value), 0);
    return {
      counts: {
        events: sum(/^prometheus_sd_kubernetes_events_total\{.*\} (.+)$/gm),
        lists: program.lines(/Listing and watching/).length,
        "watches renewed": program.lines(/Watch close/).length,
      },
      errors: [
        ...program.lines(/level=error/),
        ...(metrics.match(/^prometheus_sd_kubernetes_http_request_total\{status_code="(?!200).*$/gm) ?? []),
      ],
    };
  },
};
