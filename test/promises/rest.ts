// Once faults have stopped, everything reaches its spec or names a blocker that truly exists, and nothing is left over.
import { HAS_ARRIVED, waitsOf } from "./explained.ts";
import { claimsOf, find, isFinished, isLeaving, isReady, nameOf, ownerOf, type View } from "./view.ts";

export interface RestView extends View {
  /** What nodes and storage servers hold. Each is for one pod, by its UID, or for one volume, by its handle. */
  readonly holdings: readonly { what: string; podUid?: string; handle?: string }[];
  /** The watches of one ConfigMap, Secret or claim that nodes have open. */
  readonly watches: readonly { node: string; namespace: string; name: string }[];
  hasHostPath(node: string, path: string): boolean;
  hasImage(name: string): boolean;
}

const livePods = (view: View) => view.list("pods").filter((pod) => !isFinished(pod));
const uses = (pod, { namespace, name }) => pod.metadata.namespace === namespace && claimsOf(pod).includes(name);
const usersOf = (view: View, claim) => livePods(view).filter((pod) => uses(pod, claim));

const alwaysFails = ({ command }) => command?.at(-1).endsWith("; exit 1");

/** The names of all that truly keeps a pod from running. */
function blockersOf(pod, view: RestView): string[] {
  const { namespace } = pod.metadata;
  const { nodeName, containers, volumes = [] } = pod.spec;
  const isUnavailable = (name) => {
    const claim = find(view, "persistentvolumeclaims", name, namespace);
    if (!claim || isLeaving(claim)) return true;
    const isShared = claim.spec.accessModes.includes("ReadWriteMany");
    const handle = find(view, "persistentvolumes", claim.spec.volumeName)?.spec.csi.volumeHandle;
    const isTaken = ({ spec }) =>
      spec.nodeName !== nodeName &&
      find(view, "nodes", spec.nodeName)?.status.volumesAttached?.some((volume) => volume.name.endsWith(handle));
    return !isShared && usersOf(view, claim.metadata).some(isTaken);
  };
  const configMaps = volumes.flatMap(({ configMap }) => configMap?.name ?? []);
  const hostPaths = volumes.flatMap(({ hostPath }) => hostPath?.path ?? []);
  const claims = claimsOf(pod).filter(isUnavailable);
  return [
    ...containers.map(({ image }) => image).filter((image) => !view.hasImage(image)),
    ...containers.filter(alwaysFails).map(({ name }) => `Container ${name} exited with code 1`),
    ...configMaps.filter((name) => !find(view, "configmaps", name, namespace)),
    ...hostPaths.filter((path) => nodeName && !view.hasHostPath(nodeName, path)),
    ...claims,
    ...claims.flatMap((name) => find(view, "persistentvolumeclaims", name, namespace)?.spec.volumeName ?? []),
  ];
}

function isTrulyBlocked(object, view: RestView): boolean {
  const said = waitsOf(object).map(({ message }) => message);
  if (said.length === 0) return false;
  if (object.kind === "PersistentVolumeClaim") {
    // As upstream, a pod that has finished still keeps its claim.
    if (isLeaving(object)) return view.list("pods").some((pod) => uses(pod, object.metadata));
    return usersOf(view, object.metadata).every((pod) => !pod.spec.nodeName);
  }
  if (isLeaving(object)) return false;
  if (object.kind === "Pod") return blockersOf(object, view).some((name) => said.join().includes(name));
  const owned = view.list("replicasets.apps").filter((set) => ownerOf(set)?.uid === object.metadata.uid);
  const uids = [object, ...owned].map(({ metadata }) => metadata.uid);
  return livePods(view).some((pod) => uids.includes(ownerOf(pod)?.uid) && !isReady(pod) && isTrulyBlocked(pod, view));
}

function* unsettled(view: RestView) {
  for (const [collection, hasArrived] of Object.entries({ ...HAS_ARRIVED, nodes: isReady })) {
    for (const object of view.list(collection)) {
      if ((!isLeaving(object) && hasArrived(object)) || isTrulyBlocked(object, view)) continue;
      const said = waitsOf(object).map(({ reason, message }) => `${reason}: ${message}`);
      yield `${nameOf(object)} is stuck, and names no true blocker: ${JSON.stringify(said)}`;
    }
  }
  for (const pod of livePods(view)) {
    const runs = view.containers.some(({ podUid }) => podUid === pod.metadata.uid);
    if (isReady(pod) && !runs) yield `${nameOf(pod)} is Ready with no container`;
  }
  for (const set of [...view.list("replicasets.apps"), ...view.list("statefulsets.apps")]) {
    const { length } = livePods(view).filter((pod) => ownerOf(pod)?.uid === set.metadata.uid);
    const isShort = length < set.spec.replicas && !isTrulyBlocked(set, view);
    const isOver = length > set.spec.replicas && waitsOf(set).length === 0;
    if (isShort || isOver) yield `${nameOf(set)} has ${length} pods of ${set.spec.replicas}`;
  }
}

function* leaks(view: RestView) {
  const owners = ["deployments.apps", "replicasets.apps", "statefulsets.apps", "jobs.batch"].flatMap(view.list);
  for (const object of [...view.list("pods"), ...owners]) {
    const { uid } = ownerOf(object) ?? {};
    if (uid && !owners.some(({ metadata }) => metadata.uid === uid)) yield `${nameOf(object)} has outlived its owner`;
    if (!find(view, "namespaces", object.metadata.namespace)) yield `${nameOf(object)} has outlived its namespace`;
  }
  const volumes = view.list("persistentvolumes");
  for (const volume of volumes) {
    const { claimRef, csi } = volume.spec;
    const claim = find(view, "persistentvolumeclaims", claimRef.name, claimRef.namespace);
    if (claim?.metadata.uid !== claimRef.uid) yield `${nameOf(volume)} has outlived its claim`;
    const attachments = view
      .list("volumeattachments.storage.k8s.io")
      .filter(({ spec }) => spec.source.persistentVolumeName === volume.metadata.name);
    const writers = view.writers.filter(({ handle }) => handle === csi.volumeHandle);
    for (const node of [...attachments.map(({ spec }) => spec.nodeName), ...writers.map((writer) => writer.node)])
      if (!usersOf(view, claimRef).some(({ spec }) => spec.nodeName === node))
        yield `${node} keeps ${nameOf(volume)} for no pod`;
  }
  for (const { what, podUid, handle } of view.holdings) {
    const isWanted = podUid
      ? livePods(view).some(({ metadata }) => metadata.uid === podUid)
      : volumes.some(({ spec }) => spec.csi.volumeHandle === handle);
    if (!isWanted) yield `${what} of ${podUid ?? handle} is left over`;
  }
  for (const { node, namespace, name } of view.watches) {
    const namesIt = ({ metadata, spec }) =>
      spec.nodeName === node && metadata.namespace === namespace && JSON.stringify(spec).includes(`"${name}"`);
    if (!livePods(view).some(namesIt)) yield `${node} still watches ${namespace}/${name}, which none of its pods uses`;
  }
}

/** Empty once the cluster has come to rest. The observer decides how long to go on asking. */
export const whatIsNotAtRest = (view: RestView): string[] => [...unsettled(view), ...leaks(view)];
