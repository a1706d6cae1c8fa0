# One image for `unmoor serve control` and `unmoor serve host`: docker build -f deploy/Dockerfile -t unmoor .
FROM node:24-bookworm-slim AS build
WORKDIR /opt/unmoor
COPY . .
# A checkout is compiled first; an installed package comes compiled.
RUN if [ -d src ]; then npm run build; fi && npm install --omit=dev --ignore-scripts

FROM node:24-bookworm-slim
# The host role's tools. Their daemons run on the host, or in containers of their own.
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates dmsetup open-iscsi \
  && rm -rf /var/lib/apt/lists/* /etc/iscsi/initiatorname.iscsi
COPY --from=build /opt/unmoor /opt/unmoor
RUN ln -s /opt/unmoor/bin/unmoor.js /usr/local/bin/unmoor
ENTRYPOINT ["unmoor"]
CMD ["serve", "control"]
