// The finalizers that keep storage objects while something uses them. Admission adds them; a controller removes them.
export const CLAIM_PROTECTION = "kubernetes.io/pvc-protection";
export const VOLUME_PROTECTION = "kubernetes.io/pv-protection";
export const ATTRIBUTES_CLASS_PROTECTION = "kubernetes.io/vac-protection";
