# Copy this to .github/workflows/. It runs a project's tests against a new cluster.
name: test
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-24.04
    env:
      UNDERWAY_DIR: /tmp/cluster
      KUBECONFIG: /tmp/cluster/kubeconfig
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: npm ci
      - name: Install what a cluster needs
        # runc comes with the runner's Docker. The last two are for builds.
        run: sudo apt-get update && sudo apt-get install -y conmon nftables buildah busybox-static
      - name: Start a cluster
        run: sudo env "PATH=$PATH" npx underway up --dir "$UNDERWAY_DIR" --offline
      - run: npm test
      - name: Say what is stuck, and gather the evidence
        if: failure()
        run: |
          npx underway gather must-gather
          npx underway why
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: must-gather
          path: must-gather
      - name: Delete the cluster
        if: always()
        run: sudo env "PATH=$PATH" npx underway delete --dir "$UNDERWAY_DIR"
