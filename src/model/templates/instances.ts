/** Keeps a TemplateInstance until its objects are deleted. */
export const INSTANCE_FINALIZER = "template.openshift.io/finalizer";
/** The label that holds the uid of the TemplateInstance that made an object. */
export const INSTANCE_OWNER = "template.openshift.io/template-instance-owner";
