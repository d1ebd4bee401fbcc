# Any image with Node 26 or later and npm on its PATH.
ARG BASE_IMAGE=docker.io/library/node:26-slim

# The bundle is plain JavaScript, so one build serves every architecture.
FROM --platform=$BUILDPLATFORM $BASE_IMAGE AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY build.mjs tsconfig.json ./
COPY src src
RUN node build.mjs

FROM $BASE_IMAGE
LABEL org.opencontainers.image.title="pullguard" \
      org.opencontainers.image.description="An admission webhook that keeps registry credentials fresh" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /build/dist/pullguard.mjs /app/pullguard.mjs
COPY --from=build /build/dist/NOTICES.txt /app/
COPY LICENSE /app/
# Any UID will do: it reads one file and writes none. A number lets the kubelet see that it is not root.
USER 65532
ENTRYPOINT ["node", "/app/pullguard.mjs"]
CMD ["--help"]
