/** The label that names the Service to which a slice belongs. */
export const SERVICE_NAME = "kubernetes.io/service-name";
