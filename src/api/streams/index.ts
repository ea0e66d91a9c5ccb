// The subresources that hand a connection on to a node, a pod or a service. The code that moves bytes loads on first use.
export { podAttach, podExec, podLog, podPortForward } from "./pod.ts";
export { nodeProxy, podProxy, serviceProxy } from "./proxy.ts";
