/** What `oc adm must-gather` runs. Like the builder's image, each node puts it together from the machine's own programs. */
export const GATHER_IMAGE = "localhost/underway/must-gather:local";
