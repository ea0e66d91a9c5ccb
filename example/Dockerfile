# The build puts the project's image stream "busybox" in the place of this image.
FROM busybox
COPY index.html /site/
USER 1001
EXPOSE 8080
CMD ["sh", "-c", "trap exit TERM; httpd -f -vv -p 8080 -h /site & wait"]
