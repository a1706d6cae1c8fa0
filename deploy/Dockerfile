# One image for `unmoor serve control` and `unmoor serve host`. Build it in the unpacked package, not in a checkout:
#   docker build -f deploy/Dockerfile -t unmoor .
ARG BASE=docker.io/library/debian:trixie-slim
FROM ${BASE}

# There is no open-iscsi here. The host worker runs iscsid's own iscsiadm, since one of another version can hang iscsid.
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates dmsetup libstdc++6 util-linux \
  && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

COPY . /usr/lib/unmoor
RUN if [ ! -e /usr/lib/unmoor/libexec/node ]; then \
    echo 'This is a checkout. Run "npm run package", unpack the tarball, and build the image there.' >&2; exit 1; \
  fi \
  && ln -s ../lib/unmoor/bin/unmoor /usr/bin/unmoor \
  && unmoor --version

ENTRYPOINT ["unmoor"]
CMD ["serve", "control"]
