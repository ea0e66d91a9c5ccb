image: localhost/busybox:1
greeting: hello
# Adds a Secret, for an upgrade to create and a rollback to remove.
secret: false
hookExitCode: 0
