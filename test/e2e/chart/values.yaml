image: localhost/busybox:1
greeting: hello
# Adds a Secret, for an upgrade to create and a rollback to remove.
secret: false
hookExitCode: 0
# A fixed uid, as many public charts have.
runAsUser: null
