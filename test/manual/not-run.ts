// The commands of the manual that no test types.

/** For a page or a section: why it is not run, and the file that runs its like. */
export const NOT_RUN: Record<string, [reason: string, like: string]> = {
  "README.md#underway": ["It starts these very tests, and the tour", "test/manual/tour.ts"],
  "CONTRIBUTING.md": ["It runs the checks, of which these tests are one", ".ci/run"],
  "docs/builds.md": ["Two more builds would cost more than they show", "test/e2e/builds.test.ts"],
  "docs/cli.md#another-scheduler-or-controller-manager": [
    "It needs a cluster of its own, and upstream's programs",
    "test/e2e/upstream-components.test.ts",
  ],
  "docs/cli.md#a-settings-file": ["It needs a cluster of its own", "test/e2e/recovery.test.ts"],
  "docs/cluster.md#rolling-restart": [
    "It drains the cluster that the pages share",
    "test/incidents/4-hostnames.test.ts",
  ],
  "docs/high-availability.md#high-availability": ["It needs machines and etcd", "test/e2e/high-availability.test.ts"],
  "docs/high-availability.md#from-sqlite-to-etcd": ["It needs etcd", "test/e2e/migrate.test.ts"],
  "docs/machines.md#several-machines": ["It needs several machines", "test/e2e/machines.test.ts"],
  "docs/machines.md#systemd": ["It changes the machine's services", "test/e2e/machines.test.ts"],
  "docs/machines.md#on-upstreams-control-plane": ["It needs upstream's servers", "test/e2e/upstream-agent.test.ts"],
  "docs/performance.md": ["The benchmark takes hours", "tools/bench/main.ts"],
  "docs/storage.md#the-glusterfs-driver": ["It needs a pool of three machines", "src/storage/glusterfs/driver.test.ts"],
  "docs/tour.md#templates": ["The templates are other people's files", "test/e2e/tour.test.ts"],
};

export const isListedAsNotRun = (section: string): boolean => section in NOT_RUN || section.split("#")[0] in NOT_RUN;
