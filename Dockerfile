FROM docker.io/library/node:24-slim AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY build.mjs tsconfig.json ./
COPY src src
RUN node build.mjs

FROM docker.io/library/node:24-slim
COPY --from=build /build/dist/pullguard.mjs /app/pullguard.mjs
COPY --from=build /build/dist/NOTICES.txt /app/
COPY LICENSE /app/
# Any UID will do: it reads one file and writes none. A number lets the kubelet see that it is not root.
USER 65532
ENTRYPOINT ["node", "/app/pullguard.mjs"]
CMD ["--help"]
